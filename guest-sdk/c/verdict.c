// Makes verdicts in a hook's temporary memory, and turns the one that it returns into the contract's.

#include <string.h>

#include "internal.h"

#define VERDICT(name) ROUTER_GUEST_TYPES_VERDICT_##name
#define EDIT(name) ROUTER_GUEST_TYPES_EDIT_##name

static const void *copied(const void *items, size_t size) {
  return size ? memcpy(sdk_temporary(size), items, size) : NULL;
}

router_verdict_t router_forward(router_bytes_t topic) {
  return (router_verdict_t){.tag = VERDICT(FORWARD), .text = sdk_copied(topic)};
}

router_verdict_t router_dead_letter(const char *reason, ...) {
  MESSAGE(text, reason);
  return (router_verdict_t){.tag = VERDICT(DEAD_LETTER), .text = text};
}

router_verdict_t router_emit(const router_copy_t *copies, size_t count) {
  return (router_verdict_t){.tag = VERDICT(EMIT), .copies = copied(copies, count * sizeof *copies), .count = count};
}

router_copy_t router_copy(const router_edit_t *edits, size_t count) {
  return (router_copy_t){copied(edits, count * sizeof *edits), count};
}

static router_edit_t edit(uint8_t tag, const char *name, router_bytes_t bytes) {
  return (router_edit_t){.tag = tag, .name = sdk_copied(router_text(name)), .bytes = sdk_copied(bytes)};
}

router_edit_t router_set_topic(router_bytes_t topic) { return edit(EDIT(TOPIC), NULL, topic); }

router_edit_t router_set_partition(int32_t partition) {
  return (router_edit_t){.tag = EDIT(PARTITION), .number = partition};
}

router_edit_t router_partition_by(router_bytes_t bytes) { return edit(EDIT(PARTITION_BY), NULL, bytes); }

router_edit_t router_any_partition(void) { return (router_edit_t){.tag = EDIT(ANY_PARTITION)}; }

router_edit_t router_set_timestamp(int64_t milliseconds) {
  return (router_edit_t){.tag = EDIT(TIMESTAMP), .number = milliseconds};
}

router_edit_t router_set_key(router_bytes_t key) { return edit(key.data ? EDIT(KEY) : EDIT(CLEAR_KEY), NULL, key); }

router_edit_t router_set_value(router_bytes_t value) {
  return edit(value.data ? EDIT(VALUE) : EDIT(CLEAR_VALUE), NULL, value);
}

router_edit_t router_add_header(const char *name, router_bytes_t value) { return edit(EDIT(ADD_HEADER), name, value); }

router_edit_t router_set_header(const char *name, router_bytes_t value) {
  router_edit_t added = router_add_header(name, value);
  added.replaces = true;
  return added;
}

router_edit_t router_remove_header(const char *name) { return edit(EDIT(REMOVE_HEADER), name, ROUTER_NULL); }

static wire_bytes_t given_bytes(router_bytes_t bytes) {
  wire_text_t given = sdk_given(bytes);
  return (wire_bytes_t){given.ptr, given.len};
}

static router_guest_types_edit_t lowered_edit(router_edit_t edit) {
  router_guest_types_edit_t lowered = {.tag = edit.tag};
  switch (edit.tag) {
    case EDIT(TOPIC): lowered.val.topic = sdk_given(edit.bytes); break;
    case EDIT(PARTITION): lowered.val.partition = (int32_t)edit.number; break;
    case EDIT(PARTITION_BY): lowered.val.partition_by = given_bytes(edit.bytes); break;
    case EDIT(TIMESTAMP): lowered.val.timestamp = edit.number; break;
    case EDIT(KEY): lowered.val.key = given_bytes(edit.bytes); break;
    case EDIT(VALUE): lowered.val.value = given_bytes(edit.bytes); break;
    case EDIT(REMOVE_HEADER): lowered.val.remove_header = sdk_given(edit.name); break;
    case EDIT(ADD_HEADER):
      lowered.val.add_header.name = sdk_given(edit.name);
      lowered.val.add_header.value = (batch_interceptor_option_list_u8_t){edit.bytes.data, given_bytes(edit.bytes)};
      break;
  }
  return lowered;
}

static router_guest_types_list_edit_t lowered_copy(router_copy_t copy) {
  router_guest_types_list_edit_t edits = {copy.count ? sdk_resize(NULL, 2 * copy.count * sizeof *edits.ptr) : NULL, 0};
  for (size_t i = 0; i < copy.count; i++) {
    if (copy.edits[i].replaces) {
      edits.ptr[edits.len++] = lowered_edit((router_edit_t){.tag = EDIT(REMOVE_HEADER), .name = copy.edits[i].name});
    }
    edits.ptr[edits.len++] = lowered_edit(copy.edits[i]);
  }
  return edits;
}

router_guest_types_verdict_t sdk_lowered(router_verdict_t verdict) {
  router_guest_types_verdict_t lowered = {.tag = verdict.tag};
  if (verdict.tag == VERDICT(FORWARD)) lowered.val.forward = sdk_given(verdict.text);
  if (verdict.tag == VERDICT(DEAD_LETTER)) lowered.val.dead_letter = sdk_given(verdict.text);
  if (verdict.tag == VERDICT(EMIT) && verdict.count > 0) {
    router_guest_types_list_list_edit_t *copies = &lowered.val.emit;
    copies->ptr = sdk_resize(NULL, verdict.count * sizeof *copies->ptr);
    for (copies->len = 0; copies->len < verdict.count; copies->len++) {
      copies->ptr[copies->len] = lowered_copy(verdict.copies[copies->len]);
    }
  }
  return lowered;
}
