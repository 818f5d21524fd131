// Forwards Watermill's SQL outbox to RabbitMQ, with confirms.
//
// Its publisher waits for each confirm, so the only way to more speed that keeps a key's order is to
// spread the keys over several tables, each with its own subscriber and channel.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5/pgxpool"
)

var (
	database = flag.String("database", "", "PostgreSQL's URL")
	broker   = flag.String("broker", "", "RabbitMQ's URL")
	topic    = flag.String("topic", "", "the routing key")
	tables   = flag.Int("tables", 1, "how many tables the keys are spread over")
	batch    = flag.Int("batch", 100, "rows in a query")
	poll     = flag.Duration("poll", time.Second, "the wait after an empty query")
	logger   = watermill.NopLogger{}
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func newPublisher() *amqp.Publisher {
	config := amqp.NewDurablePubSubConfig(*broker, nil)
	config.Exchange.Type = "topic"
	config.Exchange.GenerateName = func(string) string { return "txbox" }
	config.Publish.GenerateRoutingKey = func(topic string) string { return topic }
	config.Publish.ConfirmDelivery = true
	config.Publish.ChannelPoolSize = *tables
	return must(amqp.NewPublisher(config, logger))
}

func newSubscriber() *sql.Subscriber {
	pool := must(pgxpool.ParseConfig(*database))
	pool.MaxConns = int32(*tables + 1)
	db := sql.BeginnerFromPgx(must(pgxpool.NewWithConfig(context.Background(), pool)))
	return must(sql.NewSubscriber(db, sql.SubscriberConfig{
		SchemaAdapter:    sql.DefaultPostgreSQLSchema{SubscribeBatchSize: *batch},
		OffsetsAdapter:   sql.DefaultPostgreSQLOffsetsAdapter{},
		PollInterval:     *poll,
		InitializeSchema: true,
	}, logger))
}

func forward(messages <-chan *message.Message, publisher *amqp.Publisher) {
	for msg := range messages {
		if err := publisher.Publish(*topic, msg); err != nil {
			log.Fatal(err)
		}
		msg.Ack()
	}
}

func main() {
	flag.Parse()
	publisher, subscriber := newPublisher(), newSubscriber()
	// Nothing is sent until all have subscribed, so that start-up is not timed.
	var streams []<-chan *message.Message
	for table := range *tables {
		streams = append(streams, must(subscriber.Subscribe(context.Background(), fmt.Sprint(table))))
	}
	for _, messages := range streams {
		go forward(messages, publisher)
	}
	select {}
}
