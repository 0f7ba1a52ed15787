// Reads bytes and headers where the router has put them.

#include <string.h>

#include "internal.h"

router_bytes_t router_text(const char *text) { return text ? (router_bytes_t){text, strlen(text)} : ROUTER_NULL; }

bool router_equals(router_bytes_t bytes, const char *text) {
  return bytes.data && bytes.size == strlen(text) && memcmp(bytes.data, text, bytes.size) == 0;
}

static const char *take(router_bytes_t *packed, size_t size) {
  packed->data += size;
  packed->size -= size;
  return packed->data - size;
}

int32_t sdk_take_int32(router_bytes_t *packed) {
  int32_t number;
  memcpy(&number, take(packed, sizeof number), sizeof number);
  return number;
}

int64_t sdk_take_int64(router_bytes_t *packed) {
  int64_t number;
  memcpy(&number, take(packed, sizeof number), sizeof number);
  return number;
}

router_bytes_t sdk_take_bytes(router_bytes_t *packed) {
  int32_t size = sdk_take_int32(packed);
  return size < 0 ? ROUTER_NULL : (router_bytes_t){take(packed, (size_t)size), (size_t)size};
}

bool router_next_header(router_bytes_t *rest, router_bytes_t *name, router_bytes_t *value) {
  if (rest->size == 0) return false;
  *name = sdk_take_bytes(rest);
  *value = sdk_take_bytes(rest);
  return true;
}

router_bytes_t router_header(const router_record_t *record, const char *wanted) {
  router_bytes_t rest = record->headers, name, value, found = ROUTER_NULL;
  while (router_next_header(&rest, &name, &value)) {
    if (router_equals(name, wanted)) found = value;
  }
  return found;
}
