// What the SDK's files share.

#ifndef ROUTER_INTERNAL_H
#define ROUTER_INTERNAL_H

#include <stdarg.h>

#include "router.h"

typedef batch_interceptor_string_t wire_text_t;
typedef batch_interceptor_list_u8_t wire_bytes_t;

// The bindings' view of a `router_bytes_t`, and the other way round.
#define WIRE(type, bytes) ((type){(uint8_t *)(bytes).data, (bytes).size})
#define UNWIRED(wire) ((router_bytes_t){(wire).len ? (const char *)(wire).ptr : "", (wire).len})

// Declares `name`, with the text that a variadic function's last named parameter and the rest make.
#define FORMATTED(name, format)                            \
  va_list arguments;                                       \
  va_start(arguments, format);                             \
  router_bytes_t name = sdk_formatted(format, arguments);  \
  va_end(arguments)

// The same for a message, which the contract takes only as UTF-8.
#define MESSAGE(name, format) \
  FORMATTED(name, format);    \
  sdk_make_utf8((char *)name.data, name.size)

// The record that a hook has, if it has one.
extern struct sdk_in_hand {
  uint32_t index;
  router_bytes_t value;
} sdk_in_hand;

// It traps if there is no memory.
void *sdk_resize(void *memory, size_t size);
// Memory that lasts until `sdk_end_hook`.
void *sdk_temporary(size_t size);
// A temporary copy, with a NUL after it. Null stays null.
router_bytes_t sdk_copied(router_bytes_t bytes);
// The same, for what the bindings have allocated, which it frees.
router_bytes_t sdk_taken(uint8_t *allocated, size_t size);
// A copy for the bindings, which free it.
wire_text_t sdk_given(router_bytes_t bytes);
router_bytes_t sdk_formatted(const char *format, va_list arguments);
// Puts a `?` in the place of each byte that is not part of a character.
void sdk_make_utf8(char *text, size_t size);
void sdk_fail_with(router_guest_types_failure_t *failure);
void sdk_end_hook(void);

// Each takes its part from the front of the contract's packed bytes.
int32_t sdk_take_int32(router_bytes_t *packed);
int64_t sdk_take_int64(router_bytes_t *packed);
router_bytes_t sdk_take_bytes(router_bytes_t *packed);

router_guest_types_verdict_t sdk_lowered(router_verdict_t verdict);
void sdk_forget_fields(void);
void sdk_end_writes(bool are_kept);
void sdk_forget_times(void);

#endif
