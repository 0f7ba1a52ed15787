// Keeps the trades of one market.

#include "sdk/router.h"

static router_verdict_t route(const router_record_t *record) {
  // A delete has no market to check, and the destination may hold its key.
  if (router_is_tombstone(record)) return ROUTER_KEEP;
  router_bytes_t market = router_as_text(router_field(record, "marketid"));
  return router_equals(market, "nyse") ? ROUTER_KEEP : ROUTER_DISCARD;
}

const router_module_t router_module = {.route = route};
