-- Runs while Debezium streams.

INSERT INTO people VALUES (2, 'second', '078-05-0002', 'a secret of the second');
INSERT INTO people VALUES (3, 'third', NULL, NULL);
UPDATE people SET ssn = '078-05-0004' WHERE id = 2;
DELETE FROM people WHERE id = 1;
TRUNCATE people;

INSERT INTO outbox VALUES ('e2', 'order', '8', '{"n":2}');
INSERT INTO outbox VALUES ('e3', 'payment', '9', '{"n":3}');
UPDATE outbox SET body = '{"n":4}' WHERE id = 'e2';
DELETE FROM outbox WHERE id = 'e1';
TRUNCATE outbox;

INSERT INTO users_s1 VALUES (1, 'first');
INSERT INTO users_s2 VALUES (2, 'second');
DELETE FROM users_s2 WHERE id = 2;
INSERT INTO orders VALUES (1, 30);
INSERT INTO items VALUES (1, 'first');
DELETE FROM orders WHERE id = 1;

INSERT INTO invoices (id, email, total, rate, due, issued)
VALUES (2, 'second@example.com', -1.50, 5, '1969-12-31', 'infinity');
INSERT INTO invoices (id) VALUES (3);
UPDATE invoices SET total = 1.28 WHERE id = 2;
UPDATE invoices SET id = 4 WHERE id = 3;
DELETE FROM invoices WHERE id = 1;
TRUNCATE invoices;

INSERT INTO outboxevent VALUES
  ('00000000-0000-4000-8000-000000000001', 'order', '7', 'OrderCreated', '{"total": 1.10}'),
  ('00000000-0000-4000-8000-000000000002', 'customer', '8', 'CustomerMoved', '{"city": "Köln"}');
UPDATE outboxevent SET type = 'OrderChanged' WHERE aggregateid = '7';
DELETE FROM outboxevent;

-- Keep this last: its event shows that Debezium has read all the others.
INSERT INTO finished VALUES (1);
