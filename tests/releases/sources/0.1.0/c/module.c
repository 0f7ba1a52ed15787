#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "interceptor.h"

typedef interceptor_string_t text_t;
typedef interceptor_list_u8_t bytes_t;
typedef router_guest_types_edit_t edit_t;
typedef router_guest_types_failure_t failure_t;
typedef router_guest_types_message_t message_t;
typedef router_guest_types_verdict_t verdict_t;

#define EDIT(kind, ...) ((edit_t){ROUTER_GUEST_TYPES_EDIT_##kind, {__VA_ARGS__}})
#define EMIT(verdict, ...) emit(verdict, (edit_t[]){__VA_ARGS__}, sizeof((edit_t[]){__VA_ARGS__}) / sizeof(edit_t))
#define SHOWN(text) (int)(text).len, (const char *)(text).ptr

__attribute__((format(printf, 1, 2))) static text_t text(const char *format, ...) {
  char buffer[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(buffer, sizeof buffer, format, arguments);
  va_end(arguments);
  text_t made = {0};
  if (buffer[0]) interceptor_string_dup(&made, buffer);
  return made;
}

static bytes_t bytes(text_t text) { return (bytes_t){text.ptr, text.len}; }

static void info(text_t line) {
  router_guest_host_log(ROUTER_GUEST_HOST_LEVEL_INFO, &line);
  interceptor_string_free(&line);
}

static bool is(const uint8_t *start, size_t length, const char *word) {
  return length == strlen(word) && memcmp(start, word, length) == 0;
}

static bool orders(const message_t *message, const char *action) {
  for (size_t i = message->headers.len; i-- > 0;) {
    const router_guest_types_header_t *header = &message->headers.ptr[i];
    if (is(header->name.ptr, header->name.len, "do")) return is(header->value.val.ptr, header->value.val.len, action);
  }
  return false;
}

// Adds one copy to the verdict.
static void emit(verdict_t *verdict, const edit_t *edits, size_t count) {
  router_guest_types_list_list_edit_t *copies = &verdict->val.emit;
  verdict->tag = ROUTER_GUEST_TYPES_VERDICT_EMIT;
  copies->ptr = realloc(copies->ptr, (copies->len + 1) * sizeof *copies->ptr);
  copies->ptr[copies->len].ptr = memcpy(malloc(count * sizeof *edits), edits, count * sizeof *edits);
  copies->ptr[copies->len++].len = count;
}

static long length(interceptor_option_list_u8_t data) { return data.is_some ? (long)data.val.len : -1; }

static text_t describe(const message_t *m) {
  text_t all = text("%.*s %d %" PRId64 " %" PRId64 " %ld %ld", SHOWN(m->source.topic), m->source.partition,
                    m->source.offset, m->timestamp.is_some ? m->timestamp.val : -1, length(m->key), length(m->value));
  for (size_t i = 0; i < m->headers.len; i++) {
    text_t before = all;
    all = text("%.*s %.*s:%ld", SHOWN(before), SHOWN(m->headers.ptr[i].name), length(m->headers.ptr[i].value));
    interceptor_string_free(&before);
  }
  return all;
}

static bool describe_schema(text_t subject, verdict_t *verdict, failure_t *failure) {
  router_guest_schemas_schema_t latest, found;
  int32_t id;
  if (!router_guest_schemas_latest(&subject, &latest, failure)) return false;
  bool is_found = router_guest_schemas_register(&(text_t){(uint8_t *)"s", 1}, &latest.format, &latest.text, &id, failure) &&
                  router_guest_schemas_by_id(id, &found, failure);
  router_guest_schemas_schema_free(&latest);
  if (!is_found) return false;
#define SHOWN(it) (int)(it).len, (it).ptr
  EMIT(verdict, EDIT(VALUE_TEXT, .value_text = text("%d %.*s %.*s %.*s %.*s", found.id, SHOWN(found.format), SHOWN(found.text),
                                                    SHOWN(found.references.ptr->f0), SHOWN(found.references.ptr->f1))));
  router_guest_schemas_schema_free(&found);
  return true;
}

static void split(verdict_t *verdict) {
  EMIT(verdict, EDIT(TOPIC, .topic = text("first")), EDIT(PARTITION, .partition = 4),
       EDIT(TIMESTAMP, .timestamp = 1700000000001), EDIT(KEY_TEXT, .key_text = text("ключ")),
       EDIT(VALUE_TEXT, .value_text = text("значение")), EDIT(REMOVE_HEADER, .remove_header = text("do")),
       EDIT(REMOVE_HEADER, .remove_header = text("consumed")), EDIT(REMOVE_HEADER, .remove_header = text("h")),
       EDIT(ADD_HEADER_TEXT, .add_header_text = {text("h"), text("3")}),
       EDIT(ADD_HEADER, .add_header = {.name = text("n")}));
  EMIT(verdict, EDIT(TOPIC, .topic = text("hashed")), EDIT(PARTITION_BY, .partition_by = bytes(text("mk-123456"))),
       EDIT(CLEAR_KEY, .partition = 0), EDIT(CLEAR_VALUE, .partition = 0));
  EMIT(verdict, EDIT(TOPIC, .topic = text("spread")), EDIT(ANY_PARTITION, .partition = 0), EDIT(KEY, .key = {0}),
       EDIT(VALUE, .value = {0}));
}

static void reverse(verdict_t *verdict, bytes_t value) {
  bytes_t same = {memcpy(malloc(value.len), value.ptr, value.len), value.len}, reversed = {malloc(value.len), value.len};
  for (size_t i = 0; i < value.len; i++) reversed.ptr[i] = value.ptr[value.len - 1 - i];
  EMIT(verdict, EDIT(KEY, .key = same), EDIT(VALUE, .value = reversed));
}

bool exports_router_guest_routing_route(message_t *message, verdict_t *verdict, failure_t *failure) {
  bool succeeded = true;
  *verdict = (verdict_t){.tag = ROUTER_GUEST_TYPES_VERDICT_KEEP};
  if (orders(message, "discard")) {
    verdict->tag = ROUTER_GUEST_TYPES_VERDICT_DISCARD;
  } else if (orders(message, "forward")) {
    *verdict = (verdict_t){ROUTER_GUEST_TYPES_VERDICT_FORWARD, {.forward = text("elsewhere")}};
  } else if (orders(message, "dead-letter")) {
    *verdict = (verdict_t){ROUTER_GUEST_TYPES_VERDICT_DEAD_LETTER, {.dead_letter = text("unwanted")}};
  } else if (orders(message, "fail")) {
    failure->message = text("broken on purpose ✗");
    succeeded = false;
  } else if (orders(message, "nothing")) {
    verdict->tag = ROUTER_GUEST_TYPES_VERDICT_EMIT;
  } else if (orders(message, "describe")) {
    EMIT(verdict, EDIT(VALUE_TEXT, .value_text = describe(message)));
  } else if (orders(message, "reverse")) {
    reverse(verdict, message->value.val);
  } else if (orders(message, "now")) {
    EMIT(verdict, EDIT(VALUE_TEXT, .value_text = text("%" PRId64, router_guest_host_now())));
  } else if (orders(message, "language-clock")) {
    EMIT(verdict, EDIT(VALUE_TEXT, .value_text = text("%lld", (long long)time(NULL))));
  } else if (orders(message, "partitions")) {
    uint32_t count;
    succeeded = router_guest_host_partition_count(&(text_t){message->value.val.ptr, message->value.val.len}, &count, failure);
    if (succeeded) EMIT(verdict, EDIT(VALUE_TEXT, .value_text = text("%u", count)));
  } else if (orders(message, "schemas")) {
    succeeded = describe_schema((text_t){message->value.val.ptr, message->value.val.len}, verdict, failure);
  } else if (orders(message, "split")) {
    split(verdict);
  }
  router_guest_types_message_free(message);
  return succeeded;
}

static bool stamp(message_t *message, verdict_t *verdict, const char *name, text_t value) {
  *verdict = (verdict_t){0};
  EMIT(verdict, EDIT(ADD_HEADER_TEXT, .add_header_text = {text("%s", name), value}));
  router_guest_types_message_free(message);
  return true;
}

bool exports_router_guest_consuming_on_consume(message_t *message, verdict_t *verdict, failure_t *failure) {
  (void)failure;
  return stamp(message, verdict, "consumed", text("%.*s", SHOWN(message->source.topic)));
}

bool exports_router_guest_sending_on_send(message_t *message, verdict_t *verdict, failure_t *failure) {
  (void)failure;
  interceptor_option_string_t to = message->destination;
  return stamp(message, verdict, "sent", to.is_some ? text("%.*s", SHOWN(to.val)) : text("nowhere"));
}

bool exports_router_guest_lifecycle_configure(text_t *config, failure_t *failure) {
  char json[128], greeting[32] = "";
  snprintf(json, sizeof json, "%.*s", SHOWN(*config));
  interceptor_string_free(config);
  sscanf(json, "{\"greeting\":\"%31[^\"]", greeting);
  if (strcmp(greeting, "goodbye") == 0) {
    failure->message = text("no goodbyes");
    return false;
  }
  info(text("configured with %s", greeting));
  return true;
}

void exports_router_guest_acknowledging_on_acknowledgement(exports_router_guest_acknowledging_list_acknowledgement_t *all) {
  for (size_t i = 0; i < all->len; i++) {
    exports_router_guest_acknowledging_acknowledgement_t *it = &all->ptr[i];
    info(text("acknowledged %.*s/%d/%" PRId64 " as %.*s/%d/%" PRId64 " with %u+%u bytes", SHOWN(it->source.topic),
              it->source.partition, it->source.offset, SHOWN(it->topic), it->partition.is_some ? it->partition.val : -1,
              it->offset.is_some ? it->offset.val : -1, it->key_size.is_some ? it->key_size.val : 0,
              it->value_size.is_some ? it->value_size.val : 0));
    text_t name;
    interceptor_string_set(&name, "acknowledged");
    router_guest_host_count(&name, &(interceptor_list_tuple2_string_string_t){0}, 1);
  }
  exports_router_guest_acknowledging_list_acknowledgement_free(all);
}

void exports_router_guest_committing_on_commit(exports_router_guest_committing_list_position_t *all) {
  for (size_t i = 0; i < all->len; i++) {
    info(text("committed %.*s/%d/%" PRId64, SHOWN(all->ptr[i].topic), all->ptr[i].partition, all->ptr[i].offset));
  }
  exports_router_guest_committing_list_position_free(all);
}

void exports_router_guest_lifecycle_close(void) { info(text("closed")); }
