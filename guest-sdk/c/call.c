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

// The length of the character that `text` begins with, or 0. The NUL at the end stops it.
static size_t character_length(const uint8_t *text) {
  uint8_t first = text[0];
  if (first < 0x80) return 1;
  if (first < 0xc2 || first > 0xf4) return 0;
  // These rule out overlong forms, surrogates, and numbers beyond Unicode.
  uint8_t low = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
  uint8_t high = first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf;
  if (text[1] < low || text[1] > high) return 0;
  size_t length = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
  for (size_t i = 2; i < length; i++) {
    if ((text[i] & 0xc0) != 0x80) return 0;
  }
  return length;
}

void sdk_make_utf8(char *text, size_t size) {
  for (size_t at = 0; at < size;) {
    size_t length = character_length((const uint8_t *)text + at);
    if (length == 0) text[at++] = '?';
    at += length;
  }
}

router_bytes_t router_format(const char *format, ...) {
  FORMATTED(text, format);
  return text;
}

router_verdict_t router_fail(const char *why, ...) {
  MESSAGE(text, why);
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
