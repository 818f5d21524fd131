# shellcheck shell=bash
# The jars that scripts/servers/NAME-pom.xml names, fetched once into the cache.
source "$(dirname "${BASH_SOURCE[0]}")/base.sh"

# jars_of NAME [VERSION]: prints their folder. VERSION replaces the property NAME.version.
jars_of() {
    echo "$cache/$1${2:+-$2}-$(sha256sum <"$checkout/scripts/servers/$1-pom.xml" | cut -c1-12)"
}

fetch_jars() (
    folder=$(jars_of "$@")
    [[ -d $folder ]] && return # without waiting for another's download
    mkdir -p "$cache"
    exec 9<"$cache"
    flock 9
    [[ -d $folder ]] && return
    say "Fetching ${1^} from Maven Central into $folder"
    rm -rf "$folder.part"
    export MAVEN_OPTS="-XX:TieredStopAtLevel=1 ${MAVEN_OPTS-}" # too short a run to optimise
    # Kafka 3 brings a second logger, which would swallow the line that says it has started.
    mvn --quiet --batch-mode --file "$checkout/scripts/servers/$1-pom.xml" \
        -DoutputDirectory="$folder.part" ${2:+"-D$1.version=$2"} \
        -DexcludeArtifactIds=slf4j-reload4j \
        org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies >&2
    mv "$folder.part" "$folder"
)
