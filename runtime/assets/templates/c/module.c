// Keeps the trades of one market.

#define _GNU_SOURCE // for memmem
#include <string.h>

#include "filter.h"

// C has no JSON parser, so this looks for compact JSON's text. For real data, add a parser's .c file here.
static bool is_nyse(const uint8_t *value, size_t length) {
  static const char field[] = "\"marketid\":\"nyse\"";
  return memmem(value, length, field, sizeof field - 1) != NULL;
}

// To fail the record, return false after filter_string_dup(&failure->message, "why").
// The bindings free what a hook returns, so every string in it must come from _dup or malloc.
bool exports_router_guest_routing_route(exports_router_guest_routing_message_t *message,
                                        exports_router_guest_routing_verdict_t *verdict,
                                        exports_router_guest_routing_failure_t *failure) {
  (void)failure;
  // A delete has no market to check, and the destination may hold its key.
  bool keep = !message->value.is_some || is_nyse(message->value.val.ptr, message->value.val.len);
  verdict->tag = keep ? ROUTER_GUEST_TYPES_VERDICT_KEEP : ROUTER_GUEST_TYPES_VERDICT_DISCARD;

  // The message is the hook's own, and would leak.
  exports_router_guest_routing_message_free(message);
  return true;
}
