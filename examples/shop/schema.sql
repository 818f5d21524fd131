-- Three services that would each have a database of their own share one here.
-- Invoices and receipts have no unique key on purpose: a message applied twice would show.
CREATE SCHEMA shop;

-- Written by shop-order.
CREATE TABLE shop.orders (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer text NOT NULL,
    country text NOT NULL,
    cents bigint NOT NULL CHECK (cents > 0)
);

-- Read and written by shop-billing.
CREATE TABLE shop.tax_rates (country text PRIMARY KEY, percent int NOT NULL);
INSERT INTO shop.tax_rates VALUES ('DE', 19), ('FR', 20), ('NL', 21);

CREATE TABLE shop.invoices (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    order_id bigint NOT NULL,
    customer text NOT NULL,
    cents bigint NOT NULL,
    tax_cents bigint NOT NULL
);

-- Written by shop-receipts.
CREATE TABLE shop.receipts (order_id bigint NOT NULL, cents bigint NOT NULL);
