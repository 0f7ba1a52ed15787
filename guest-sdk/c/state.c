// The module's state. A record's writes go to the router only once its hook has succeeded.

#include <string.h>

#include "internal.h"

// The contract's packed bytes.
typedef struct {
  char *data;
  size_t size, capacity;
} packed_t;

static packed_t writes;
static batch_interceptor_list_s64_t times;

static void put(packed_t *packed, const void *data, size_t size) {
  if (packed->size + size > packed->capacity) {
    packed->capacity = 2 * (packed->size + size);
    packed->data = sdk_resize(packed->data, packed->capacity);
  }
  if (size) memcpy(packed->data + packed->size, data, size);
  packed->size += size;
}

static void put_bytes(packed_t *packed, router_bytes_t bytes) {
  put(packed, &(int32_t){bytes.data ? (int32_t)bytes.size : -1}, sizeof(int32_t));
  put(packed, bytes.data, bytes.size);
}

static bool is_a_key(router_bytes_t key) {
  if (!key.data) router_fail("a key of the state cannot be null");
  return key.data;
}

void router_state_declare(void) { router_guest_state_declare(); }

int64_t router_state_time(void) {
  if (times.len == 0) router_guest_state_times(&times);
  return times.ptr[sdk_in_hand.index];
}

router_bytes_t router_state_get(router_bytes_t key) {
  static packed_t question;
  if (!is_a_key(key)) return ROUTER_NULL;
  question.size = 0;
  put_bytes(&question, key);
  wire_bytes_t answer;
  router_guest_state_get_many(&WIRE(wire_bytes_t, question), &answer);
  router_bytes_t entry = sdk_taken(answer.ptr, answer.len);
  int64_t expires = sdk_take_int64(&entry);
  router_bytes_t value = sdk_take_bytes(&entry);

  for (router_bytes_t rest = {writes.data, writes.size}; rest.size > 0;) {
    sdk_take_int32(&rest);
    int64_t its_expiry = sdk_take_int64(&rest);
    router_bytes_t its_key = sdk_take_bytes(&rest), its_value = sdk_take_bytes(&rest);
    if (its_key.size == key.size && memcmp(its_key.data, key.data, key.size) == 0) {
      expires = its_expiry;
      value = sdk_copied(its_value);
    }
  }
  return router_state_time() < expires ? value : ROUTER_NULL;
}

void router_state_put(router_bytes_t key, router_bytes_t value, int64_t lifetime) {
  int64_t expires;
  if (!is_a_key(key)) return;
  if (__builtin_add_overflow(router_state_time(), lifetime > 0 ? lifetime : 0, &expires)) expires = ROUTER_FOREVER;
  put(&writes, &sdk_in_hand.index, sizeof sdk_in_hand.index);
  put(&writes, &expires, sizeof expires);
  put_bytes(&writes, key);
  put_bytes(&writes, value);
}

void sdk_end_writes(bool are_kept) {
  if (are_kept && writes.size > 0) router_guest_state_write_many(&WIRE(wire_bytes_t, writes));
  writes.size = 0;
}

void sdk_forget_times(void) {
  batch_interceptor_list_s64_free(&times);
  times.len = 0;
}
