// Publishes with pgx. Run: DATABASE_URL=postgres://... go run publish.go
package main

import (
	"context"
	"log"
	"os"

	"github.com/jackc/pgx/v4"
)

// pgx sends a parameter as the type that the server asks for, so bytes need the cast.
const (
	publishText  = "SELECT txbox.publish(topic => $1, key => $2, payload => $3)"
	publishBytes = "SELECT txbox.publish(topic => $1, key => $2, payload => $3::bytea)"
)

func placeOrder(ctx context.Context, tx pgx.Tx, id string) error {
	if _, err := tx.Exec(ctx, "INSERT INTO orders (id) VALUES ($1)", id); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, publishText, "orders", id, `{"total":"19,99 €"}`); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, publishBytes, "receipts", id, []byte{0x00, 0xff, '\\'})
	return err
}

func main() {
	ctx := context.Background()
	db, err := pgx.Connect(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close(ctx)

	err = db.BeginFunc(ctx, func(tx pgx.Tx) error { return placeOrder(ctx, tx, "order-42") })
	if err != nil {
		log.Fatal(err)
	}
}
