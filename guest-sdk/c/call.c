// What lasts for one call of a hook: its memory and its failure.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

struct sdk_in_hand sdk_in_hand;

static struct temporary {
  struct temporary *earlier;
  max_align_t content[];
} *latest;

static router_bytes_t failure;

void *sdk_resize(void *memory, size_t size) {
  memory = realloc(memory, size ? size : 1);
  if (!memory) abort();
  return memory;
}

void *sdk_temporary(size_t size) {
  struct temporary *block = sdk_resize(NULL, sizeof *block + size);
  block->earlier = latest;
  latest = block;
  return block->content;
}

void sdk_end_hook(void) {
  while (latest) {
    struct temporary *earlier = latest->earlier;
    free(latest);
    latest = earlier;
  }
  failure = ROUTER_NULL;
}

router_bytes_t sdk_copied(router_bytes_t bytes) {
  if (!bytes.data) return ROUTER_NULL;
  char *copy = memcpy(sdk_temporary(bytes.size + 1), bytes.data, bytes.size);
  copy[bytes.size] = '\0';
  return (router_bytes_t){copy, bytes.size};
}

router_bytes_t sdk_taken(uint8_t *allocated, size_t size) {
  wire_text_t wire = {allocated, size};
  router_bytes_t copy = sdk_copied(UNWIRED(wire));
  batch_interceptor_string_free(&wire);
  return copy;
}

wire_text_t sdk_given(router_bytes_t bytes) {
  // The bindings free nothing that is empty.
  return (wire_text_t){bytes.size ? memcpy(sdk_resize(NULL, bytes.size), bytes.data, bytes.size) : NULL, bytes.size};
}

router_bytes_t sdk_formatted(const char *format, va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  int size = vsnprintf(NULL, 0, format, again);
  va_end(again);
  if (size < 0) abort();
  char *text = sdk_temporary((size_t)size + 1);
  vsnprintf(text, (size_t)size + 1, format, arguments);
  return (router_bytes_t){text, (size_t)size};
}

router_bytes_t router_format(const char *format, ...) {
  FORMATTED(text, format);
  return text;
}

router_verdict_t router_fail(const char *why, ...) {
  FORMATTED(text, why);
  if (!failure.data) failure = text;
  return ROUTER_DISCARD;
}

void sdk_fail_with(router_guest_types_failure_t *given) {
  router_bytes_t text = sdk_taken(given->message.ptr, given->message.len);
  if (!failure.data) failure = text;
}

router_bytes_t router_take_failure(void) {
  router_bytes_t taken = failure;
  failure = ROUTER_NULL;
  return taken;
}
