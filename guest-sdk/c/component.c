// Implements the contract's `batch-interceptor` world with `router_module`.

#include "internal.h"

typedef exports_router_guest_batching_result_verdict_failure_t outcome_t;

bool exports_router_guest_lifecycle_configure(wire_text_t *config, router_guest_types_failure_t *refusal) {
  router_bytes_t json = sdk_taken(config->ptr, config->len);
  if (router_module.configure) router_module.configure(json);
  router_bytes_t failure = router_take_failure();
  refusal->message = sdk_given(failure);
  sdk_end_hook();
  return !failure.data;
}

// A hook that only observes has no record to fail.
static void end_observing(void) {
  router_bytes_t failure = router_take_failure();
  if (failure.data) router_guest_host_log(ROUTER_GUEST_HOST_LEVEL_ERROR, &WIRE(wire_text_t, failure));
  sdk_end_hook();
}

void exports_router_guest_lifecycle_close(void) {
  if (router_module.close) router_module.close();
  end_observing();
}

void exports_router_guest_batching_hooks(exports_router_guest_batching_list_hook_t *hooks) {
  const router_module_t *it = &router_module;
  const bool is_set[] = {it->on_consume, it->route, it->on_send, it->on_acknowledgement, it->on_commit};
  *hooks = (exports_router_guest_batching_list_hook_t){sdk_resize(NULL, sizeof is_set), 0};
  for (size_t hook = 0; hook < sizeof is_set; hook++) {
    if (is_set[hook]) hooks->ptr[hooks->len++] = (uint8_t)hook;
  }
}

static router_record_t take_record(router_bytes_t *data, const exports_router_guest_batching_batch_t *batch) {
  router_record_t record = {.topic = UNWIRED(batch->topic), .partition = batch->partition};
  record.offset = sdk_take_int64(data);
  record.timestamp = sdk_take_int64(data);
  int32_t destination = sdk_take_int32(data);
  if (destination >= 0) record.destination = UNWIRED(batch->destinations.ptr[destination]);
  record.destination_partition = sdk_take_int32(data);
  record.key = sdk_take_bytes(data);
  record.value = sdk_take_bytes(data);
  record.headers = sdk_take_bytes(data);
  return record;
}

void exports_router_guest_batching_process(exports_router_guest_batching_hook_t hook,
                                           exports_router_guest_batching_batch_t *batch,
                                           exports_router_guest_batching_decisions_t *decisions) {
  router_hook_t *const hooks[] = {router_module.on_consume, router_module.route, router_module.on_send};
  outcome_t *outcomes = sdk_resize(NULL, (batch->count + 2) * sizeof *outcomes);
  uint32_t *choices = sdk_resize(NULL, batch->count * sizeof *choices), outcome_count = 0;
  // The first two outcomes, whose indexes are their tags, are shared.
  outcomes[outcome_count++] = (outcome_t){.val.ok = sdk_lowered(ROUTER_KEEP)};
  outcomes[outcome_count++] = (outcome_t){.val.ok = sdk_lowered(ROUTER_DISCARD)};
  router_bytes_t data = UNWIRED(batch->data);
  for (uint32_t index = 0; index < batch->count; index++) {
    router_record_t record = take_record(&data, batch);
    sdk_in_hand = (struct sdk_in_hand){index, record.value};
    router_verdict_t verdict = hooks[hook](&record);
    router_bytes_t failure = router_take_failure();
    if (failure.data) {
      choices[index] = outcome_count;
      outcomes[outcome_count++] = (outcome_t){.is_err = true, .val.err = {sdk_given(failure)}};
    } else if (verdict.tag == ROUTER_KEEP.tag || verdict.tag == ROUTER_DISCARD.tag) {
      choices[index] = verdict.tag;
    } else {
      choices[index] = outcome_count;
      outcomes[outcome_count++] = (outcome_t){.val.ok = sdk_lowered(verdict)};
    }
    sdk_end_writes(!failure.data);
    sdk_end_hook();
  }
  *decisions = (exports_router_guest_batching_decisions_t){{outcomes, outcome_count}, {choices, batch->count}};
  sdk_in_hand = (struct sdk_in_hand){0, ROUTER_NULL};
  sdk_forget_fields();
  sdk_forget_times();
  exports_router_guest_batching_batch_free(batch);
}

void exports_router_guest_acknowledging_on_acknowledgement(
    exports_router_guest_acknowledging_list_acknowledgement_t *all) {
  router_module.on_acknowledgement(all->ptr, all->len);
  end_observing();
  exports_router_guest_acknowledging_list_acknowledgement_free(all);
}

void exports_router_guest_committing_on_commit(exports_router_guest_committing_list_position_t *all) {
  router_module.on_commit(all->ptr, all->len);
  end_observing();
  exports_router_guest_committing_list_position_free(all);
}
