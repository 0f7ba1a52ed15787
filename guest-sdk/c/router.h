// Write wasm-router modules in C.
//
// A module defines `router_module`, whose hooks each return a verdict:
//
//     static router_verdict_t route(const router_record_t *record) { return ROUTER_KEEP; }
//     const router_module_t router_module = {.route = route};
//
// Three rules hold for every function here:
//
// - It copies what it is given, so a buffer on the stack is safe.
// - What it returns lasts until the hook returns. Free none of it, and copy what you want to keep.
// - If it fails, it returns nothing, and the record fails whatever the hook returns. See `router_take_failure`.
//
// The contract's other functions, such as `router_guest_schemas_by_id`, are in `bindings/batch_interceptor.h`.

#ifndef ROUTER_H
#define ROUTER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "batch_interceptor.h"

#define ROUTER_PRINTF(at) __attribute__((format(printf, at, at + 1)))

// Bytes

// They do not end in a NUL. With no `data` they are null, which is not the same as empty.
typedef struct {
  const char *data;
  size_t size;
} router_bytes_t;

#define ROUTER_NULL ((router_bytes_t){NULL, 0})
// The arguments for a "%.*s". That stops at a NUL, so it suits text, and not bytes such as a key in a registry's frame.
#define ROUTER_SHOWN(bytes) (int)(bytes).size, (bytes).data

router_bytes_t router_text(const char *text);
ROUTER_PRINTF(1) router_bytes_t router_format(const char *format, ...);
bool router_equals(router_bytes_t bytes, const char *text);

// Records

typedef struct {
  // Where it was read.
  router_bytes_t topic;
  int32_t partition;
  int64_t offset;
  // Milliseconds since the Unix epoch, or -1.
  int64_t timestamp;
  // The topic that it is headed for so far, or null, and the partition that an earlier edit named, or -1.
  router_bytes_t destination;
  int32_t destination_partition;
  router_bytes_t key, value;
  // They are packed, for `router_header` and `router_next_header`.
  router_bytes_t headers;
} router_record_t;

static inline bool router_is_tombstone(const router_record_t *record) { return record->value.data == NULL; }

// The value of the last header with this name, or null.
router_bytes_t router_header(const router_record_t *record, const char *name);
// Takes the first header from `rest`, which begins as a record's `headers`. Returns false at the end.
bool router_next_header(router_bytes_t *rest, router_bytes_t *name, router_bytes_t *value);

// Fields of JSON

typedef struct {
  // Its JSON text, exactly as written. NULL if the field is missing.
  const char *raw;
} router_field_t;

// The path is names and array indexes joined by dots, such as "items.0.price". Malformed JSON is a failure, wherever
// in the value it is. A tombstone has no fields. Of repeated names the last wins.
router_field_t router_field(const router_record_t *record, const char *path);
// The same, for names that contain dots.
router_field_t router_field_at(const router_record_t *record, const char *const *names, size_t count);
// The same, in any JSON, such as the config or a table's value.
router_field_t router_field_in(router_bytes_t json, const char *path);

bool router_is_null(router_field_t field);
// Each of these gives null or false if the field is missing or of another type.
router_bytes_t router_as_text(router_field_t field);
bool router_as_bool(router_field_t field, bool *value);
// False also for a number with a fraction or an exponent, or one that does not fit.
bool router_as_int(router_field_t field, int64_t *value);
bool router_as_uint(router_field_t field, uint64_t *value);
bool router_as_double(router_field_t field, double *value);

// Verdicts. Make them only with the functions and the macros below.

typedef struct {
  uint8_t tag;
  bool replaces;
  int64_t number;
  router_bytes_t name, bytes;
} router_edit_t;

typedef struct {
  const router_edit_t *edits;
  size_t count;
} router_copy_t;

typedef struct {
  uint8_t tag;
  router_bytes_t text;
  const router_copy_t *copies;
  size_t count;
} router_verdict_t;

#define ROUTER_KEEP ((router_verdict_t){.tag = ROUTER_GUEST_TYPES_VERDICT_KEEP})
#define ROUTER_DISCARD ((router_verdict_t){.tag = ROUTER_GUEST_TYPES_VERDICT_DISCARD})
// Carry on unchanged, headed for this topic.
router_verdict_t router_forward(router_bytes_t topic);
// Write the record as it was read to the dead-letter topic.
ROUTER_PRINTF(1) router_verdict_t router_dead_letter(const char *reason, ...);
// Carry on as these copies, in this order, as in ROUTER_EMIT(ROUTER_COPY(router_set_key(key))).
#define ROUTER_EMIT(...) router_emit(ROUTER_LIST(router_copy_t, __VA_ARGS__))
// A copy with these edits, which apply in order. What none touches stays byte for byte.
#define ROUTER_COPY(...) router_copy(ROUTER_LIST(router_edit_t, __VA_ARGS__))
#define ROUTER_LIST(type, ...) (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) / sizeof(type)
router_verdict_t router_emit(const router_copy_t *copies, size_t count);
router_copy_t router_copy(const router_edit_t *edits, size_t count);

router_edit_t router_set_topic(router_bytes_t topic);
router_edit_t router_set_partition(int32_t partition);
// Chooses the partition by the hash of these bytes, which are not sent.
router_edit_t router_partition_by(router_bytes_t bytes);
// Any partition will do. Order is not kept.
router_edit_t router_any_partition(void);
router_edit_t router_set_timestamp(int64_t milliseconds);
router_edit_t router_set_key(router_bytes_t key);
// Null makes the copy a tombstone. So check what `router_as_text` gives, which is null for a missing field.
router_edit_t router_set_value(router_bytes_t value);
router_edit_t router_add_header(const char *name, router_bytes_t value);
// Replaces every header of this name with one.
router_edit_t router_set_header(const char *name, router_bytes_t value);
router_edit_t router_remove_header(const char *name);

// Failures

// Fails the record, or from `configure` refuses the module. The first failure counts.
ROUTER_PRINTF(1) router_verdict_t router_fail(const char *why, ...);
// Returns why the record has failed so far, or null, and lets it go on.
router_bytes_t router_take_failure(void);

// The router

ROUTER_PRINTF(1) void router_debug(const char *format, ...);
ROUTER_PRINTF(1) void router_info(const char *format, ...);
ROUTER_PRINTF(1) void router_warn(const char *format, ...);
ROUTER_PRINTF(1) void router_error(const char *format, ...);
// Adds a line to what `router explain` shows for this record. In any other command it does nothing.
ROUTER_PRINTF(1) void router_explain(const char *format, ...);
// Adds to a counter that is published with the router's metrics. `router_guest_host_count` takes labels too.
void router_count(const char *name, uint64_t amount);
// Milliseconds since the Unix epoch.
int64_t router_now(void);
// From `configure`, names a topic that the module will send to, so that the router checks it at start.
void router_declare_topic(router_bytes_t topic);
// Null if the table has no such key.
router_bytes_t router_lookup(const char *table, router_bytes_t key);

// The module's own map of bytes to bytes, one for each source partition. `configure` must declare it, and only the
// hooks that take a record can use it. What a hook writes is taken back if its record fails. Do not call the bindings'
// own state functions, which act for the first record of a batch.

#define ROUTER_FOREVER INT64_MAX
void router_state_declare(void);
// The time by which entries expire: the partition's highest timestamp so far.
int64_t router_state_time(void);
router_bytes_t router_state_get(router_bytes_t key);
// The entry expires `lifetime` milliseconds after `router_state_time`. A null value removes it.
void router_state_put(router_bytes_t key, router_bytes_t value, int64_t lifetime);

// The module

typedef router_verdict_t router_hook_t(const router_record_t *record);
typedef exports_router_guest_acknowledging_acknowledgement_t router_acknowledgement_t;
typedef router_guest_types_position_t router_position_t;

// The router calls only the hooks that are set.
typedef struct {
  // It gets the module's config as JSON, before any hook.
  void (*configure)(router_bytes_t config);
  router_hook_t *on_consume, *route, *on_send;
  void (*on_acknowledgement)(const router_acknowledgement_t *acknowledgements, size_t count);
  // Each offset is the next one to read.
  void (*on_commit)(const router_position_t *offsets, size_t count);
  // It is called last, on shutdown or reload, but not after a trap.
  void (*close)(void);
} router_module_t;

extern const router_module_t router_module;

#endif
