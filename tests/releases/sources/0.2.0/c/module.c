#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "sdk/router.h"

#define WIRE(bytes) (&(batch_interceptor_string_t){(uint8_t *)(bytes).data, (bytes).size})
#define SHOWN_WIRE(wire) (int)(wire).len, (const char *)(wire).ptr
#define TEXT(bytes) router_format("%.*s", ROUTER_SHOWN(bytes)).data

static void configure(router_bytes_t config) {
  router_bytes_t greeting = router_as_text(router_field_in(config, "greeting"));
  if (router_equals(greeting, "goodbye")) router_fail("no goodbyes");
  router_info("configured with %.*s", ROUTER_SHOWN(greeting));
  router_state_declare();
}

static router_verdict_t with_value(router_bytes_t value) { return ROUTER_EMIT(ROUTER_COPY(router_set_value(value))); }

static router_verdict_t failed(router_guest_types_failure_t *failure) {
  router_fail("%.*s", SHOWN_WIRE(failure->message));
  router_guest_types_failure_free(failure);
  return ROUTER_DISCARD;
}

static long length(router_bytes_t bytes) { return bytes.data ? (long)bytes.size : -1; }

static router_bytes_t describe(const router_record_t *it) {
  router_bytes_t all = router_format("%.*s %d %" PRId64 " %" PRId64 " %ld %ld", ROUTER_SHOWN(it->topic), it->partition,
                                     it->offset, it->timestamp, length(it->key), length(it->value));
  for (router_bytes_t rest = it->headers, name, value; router_next_header(&rest, &name, &value);) {
    all = router_format("%s %.*s:%ld", all.data, ROUTER_SHOWN(name), length(value));
  }
  return all;
}

static router_verdict_t describe_field(router_field_t field) {
  router_bytes_t text = router_as_text(field);
  char buffer[64] = "text ";
  int64_t whole;
  double number;
  bool truth;
  if (text.data) return memcpy(buffer + 5, text.data, text.size), with_value((router_bytes_t){buffer, 5 + text.size});
  if (router_as_int(field, &whole)) return with_value(router_format("one less than %" PRId64, whole + 1));
  if (router_as_double(field, &number)) return with_value(router_format("%g quarters as %s", number * 4, field.raw));
  if (router_as_bool(field, &truth)) return with_value(router_format("true or false %s", truth ? "true" : "false"));
  if (router_is_null(field)) return with_value(router_text("null"));
  return with_value(field.raw ? router_format("json %s", field.raw) : router_text("missing"));
}

static router_verdict_t describe_schema(router_bytes_t subject) {
  router_guest_schemas_schema_t latest;
  router_guest_types_failure_t failure;
  if (!router_guest_schemas_latest(WIRE(subject), &latest, &failure)) return failed(&failure);
  router_bytes_t text = router_format("%d %.*s %.*s %.*s %.*s", latest.id, SHOWN_WIRE(latest.format), SHOWN_WIRE(latest.text),
                                      SHOWN_WIRE(latest.references.ptr->f0), SHOWN_WIRE(latest.references.ptr->f1));
  router_guest_schemas_schema_free(&latest);
  return with_value(text);
}

static router_verdict_t split(void) {
  router_bytes_t empty = router_text("");
  return ROUTER_EMIT(
      ROUTER_COPY(router_set_topic(router_text("first")), router_set_partition(4), router_set_timestamp(1700000000001),
                  router_set_key(router_text("ключ")), router_set_value(router_text("значение")),
                  router_remove_header("do"), router_remove_header("consumed"),
                  router_set_header("h", router_text("3")), router_add_header("n", ROUTER_NULL)),
      ROUTER_COPY(router_set_topic(router_text("hashed")), router_partition_by(router_text("mk-123456")),
                  router_set_key(ROUTER_NULL), router_set_value(ROUTER_NULL)),
      ROUTER_COPY(router_set_topic(router_text("spread")), router_any_partition(), router_set_key(empty),
                  router_set_value(empty)));
}

static router_verdict_t reverse(router_bytes_t value) {
  char reversed[64];
  for (size_t i = 0; i < value.size; i++) reversed[i] = value.data[value.size - 1 - i];
  return ROUTER_EMIT(ROUTER_COPY(router_set_key(value), router_set_value((router_bytes_t){reversed, value.size})));
}

static router_verdict_t swap(const router_record_t *record) {
  router_bytes_t before = router_state_get(record->key);
  router_state_put(record->key, record->value, router_header(record, "briefly").data ? 60000 : ROUTER_FOREVER);
  if (router_equals(router_state_get(record->key), "fail")) return router_fail("broken on purpose");
  return ROUTER_EMIT(ROUTER_COPY(router_set_value(before), router_set_timestamp(router_state_time())));
}

static router_verdict_t route(const router_record_t *record) {
  router_bytes_t action = router_header(record, "do"), value = record->value;
  router_guest_types_failure_t failure;
#define ORDERS(name) router_equals(action, name)
  if (ORDERS("field")) return describe_field(router_field(record, TEXT(router_header(record, "path"))));
  if (ORDERS("field-at")) return describe_field(router_field_at(record, (const char *[]){"a.b", "c"}, 2));
  if (ORDERS("swap")) return swap(record);
  if (ORDERS("lookup")) return with_value(router_lookup(TEXT(value), record->key));
  if (ORDERS("discard")) return ROUTER_DISCARD;
  if (ORDERS("forward")) return router_forward(router_text("elsewhere"));
  if (ORDERS("dead-letter")) return router_dead_letter("un%s", "wanted");
  if (ORDERS("fail")) router_fail("broken on purpose ✗");
  if (ORDERS("nothing")) return router_emit(NULL, 0);
  if (ORDERS("describe")) return with_value(describe(record));
  if (ORDERS("reverse")) return reverse(value);
  if (ORDERS("now")) return with_value(router_format("%" PRId64, router_now()));
  if (ORDERS("language-clock")) return with_value(router_format("%lld", (long long)time(NULL)));
  if (ORDERS("explain")) router_explain("%.*s", ROUTER_SHOWN(value));
  if (ORDERS("schemas")) return describe_schema(value);
  if (ORDERS("split")) return split();
  if (ORDERS("partitions")) {
    uint32_t count;
    if (!router_guest_host_partition_count(WIRE(value), &count, &failure)) return failed(&failure);
    return with_value(router_format("%u", count));
  }
  if (ORDERS("table-settings")) {
    batch_interceptor_string_t settings;
    if (!router_guest_tables_settings(WIRE(value), &settings, &failure)) return failed(&failure);
    router_bytes_t text = router_format("%.*s", SHOWN_WIRE(settings));
    batch_interceptor_string_free(&settings);
    return with_value(text);
  }
  if (ORDERS("quote")) return router_dead_letter("%.*s", ROUTER_SHOWN(record->value));
  if (ORDERS("tolerate")) {
    router_field(record, "a");
    return with_value(router_take_failure());
  }
  return ROUTER_KEEP;
}

static router_verdict_t on_consume(const router_record_t *record) {
  return ROUTER_EMIT(ROUTER_COPY(router_add_header("consumed", record->topic)));
}

static router_verdict_t on_send(const router_record_t *record) {
  router_bytes_t to = record->destination.data ? record->destination : router_text("nowhere");
  return ROUTER_EMIT(ROUTER_COPY(router_add_header("sent", to)));
}

static void on_acknowledgement(const router_acknowledgement_t *all, size_t count) {
  for (const router_acknowledgement_t *it = all; it < all + count; it++) {
    router_info("acknowledged %.*s/%d/%" PRId64 " as %.*s/%d/%" PRId64 " with %u+%u bytes", SHOWN_WIRE(it->source.topic),
                it->source.partition, it->source.offset, SHOWN_WIRE(it->topic), it->partition.val, it->offset.val,
                it->key_size.val, it->value_size.val);
    router_count("acknowledged", 1);
  }
}

static void on_commit(const router_position_t *all, size_t count) {
  for (const router_position_t *it = all; it < all + count; it++) {
    router_info("committed %.*s/%d/%" PRId64, SHOWN_WIRE(it->topic), it->partition, it->offset);
  }
}

static void close_module(void) { router_info("closed"); }

const router_module_t router_module = {configure, on_consume, route, on_send, on_acknowledgement, on_commit, close_module};
