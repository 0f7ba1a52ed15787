-- Runs before Debezium starts, so these rows are in its snapshot.

CREATE TABLE people (id integer PRIMARY KEY, name text, ssn text, notes text);
-- Otherwise the old row of an update or a delete would have nothing to mask.
ALTER TABLE people REPLICA IDENTITY FULL;
INSERT INTO people VALUES (1, 'first', '078-05-0001', 'a secret of the first');

CREATE TABLE outbox (id text PRIMARY KEY, type text, ref text, body text);
INSERT INTO outbox VALUES ('e1', 'order', '7', '{"n":1}');

CREATE TABLE users_s1 (id integer PRIMARY KEY, name text);
CREATE TABLE users_s2 (id integer PRIMARY KEY, name text);
CREATE TABLE orders (id integer PRIMARY KEY, total integer);
CREATE TABLE items (id integer PRIMARY KEY, name text);

CREATE TABLE invoices (
  id integer PRIMARY KEY, email text, total numeric(24, 2), rate numeric, due date, sent time, issued timestamp,
  paid timestamptz, scan bytea, reminders date[]
);
INSERT INTO invoices VALUES (
  1, 'first@example.com', 1234567890123456789012.10, 0.1250, '2026-01-31', '09:30:00.25', '2026-01-01 12:00:00.000001',
  '2026-02-01 10:00:00+02', '\x00ff', '{2026-02-07}'
);

CREATE TABLE outboxevent (
  id uuid PRIMARY KEY, aggregatetype text NOT NULL, aggregateid text NOT NULL, type text NOT NULL, payload jsonb
);

CREATE TABLE finished (id integer PRIMARY KEY);
