# Run before the relays and consumers of a new version. The secret `txbox-owner` holds the
# database-url of the schema's owner.
apiVersion: batch/v1
kind: Job
metadata:
  name: txbox-migrate
spec:
  ttlSecondsAfterFinished: 600
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: migrate
          image: registry.example/txbox:0.2.0
          command: [txbox, migrate]
          env:
            - name: TXBOX_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: txbox-owner, key: database-url}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
