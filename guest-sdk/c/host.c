// Calls the contract's `host` and `tables`.

#include "internal.h"

#define LOG(function, level)                                                            \
  void function(const char *format, ...) {                                              \
    MESSAGE(text, format);                                                              \
    router_guest_host_log(ROUTER_GUEST_HOST_LEVEL_##level, &WIRE(wire_text_t, text));   \
  }

LOG(router_debug, DEBUG)
LOG(router_info, INFO)
LOG(router_warn, WARN)
LOG(router_error, ERROR)

void router_explain(const char *format, ...) {
  static enum { UNKNOWN, NO, YES } is_explaining;
  if (is_explaining == UNKNOWN) is_explaining = router_guest_host_is_explaining() ? YES : NO;
  if (is_explaining == NO) return;
  MESSAGE(text, format);
  router_guest_host_explain(&WIRE(wire_text_t, text));
}

void router_count(const char *name, uint64_t amount) {
  batch_interceptor_list_tuple2_string_string_t no_labels = {NULL, 0};
  router_guest_host_count(&WIRE(wire_text_t, router_text(name)), &no_labels, amount);
}

int64_t router_now(void) { return router_guest_host_now(); }

void router_declare_topic(router_bytes_t topic) { router_guest_host_declare_topic(&WIRE(wire_text_t, topic)); }

router_bytes_t router_lookup(const char *table, router_bytes_t key) {
  batch_interceptor_option_list_u8_t found;
  router_guest_types_failure_t failure;
  if (!key.data) return ROUTER_NULL;
  if (router_guest_tables_lookup(&WIRE(wire_text_t, router_text(table)), &WIRE(wire_bytes_t, key), &found, &failure)) {
    return found.is_some ? sdk_taken(found.val.ptr, found.val.len) : ROUTER_NULL;
  }
  sdk_fail_with(&failure);
  return ROUTER_NULL;
}
