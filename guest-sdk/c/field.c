// Has the router find a field, once for the whole batch.

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

typedef batch_interceptor_list_string_t path_t;

// For any more paths in one batch, it asks about one record at a time.
enum { MOST_PATHS = 32 };

// The router's answers for one dotted path. `next` is that for the record `index`, or NULL after the last.
static struct answers {
  char *path, *all;
  const char *next, *end;
  uint32_t index;
} known[MOST_PATHS];
static size_t known_count;

void sdk_forget_fields(void) {
  while (known_count > 0) {
    known_count--;
    free(known[known_count].path);
    free(known[known_count].all);
  }
}

static path_t split(const char *dotted) {
  path_t path = {sdk_temporary((strlen(dotted) + 1) * sizeof *path.ptr), 0};
  do {
    size_t size = strcspn(dotted, ".");
    path.ptr[path.len++] = (wire_text_t){(uint8_t *)dotted, size};
    dotted += size;
  } while (*dotted++);
  return path;
}

static router_field_t find(router_bytes_t json, path_t path) {
  batch_interceptor_option_string_t found;
  router_guest_types_failure_t failure;
  if (!json.data) return (router_field_t){NULL};
  if (router_guest_fields_find(&WIRE(wire_bytes_t, json), &path, &found, &failure)) {
    return (router_field_t){found.is_some ? sdk_taken(found.val.ptr, found.val.len).data : NULL};
  }
  sdk_fail_with(&failure);
  return (router_field_t){NULL};
}

static struct answers *answers_for(const char *dotted) {
  for (size_t i = 0; i < known_count; i++) {
    if (strcmp(known[i].path, dotted) == 0) return &known[i];
  }
  if (known_count == MOST_PATHS) return NULL;
  path_t path = split(dotted);
  wire_text_t answer;
  router_guest_fields_find_many(&path, sdk_in_hand.index, &answer);
  char *all = sdk_resize(answer.len ? answer.ptr : NULL, answer.len + 1);
  all[answer.len] = '\0';
  char *name = strcpy(sdk_resize(NULL, strlen(dotted) + 1), dotted);
  known[known_count] = (struct answers){name, all, all, all + answer.len, sdk_in_hand.index};
  return &known[known_count++];
}

router_field_t router_field(const router_record_t *record, const char *path) {
  router_bytes_t value = record->value, given = sdk_in_hand.value;
  bool is_in_hand = value.data && value.data == given.data && value.size == given.size;
  struct answers *answers = is_in_hand ? answers_for(path) : NULL;
  for (; answers && answers->next && answers->index < sdk_in_hand.index; answers->index++) {
    const char *end = answers->next + strlen(answers->next);
    answers->next = end < answers->end ? end + 1 : NULL;
  }
  if (!answers || !answers->next) return router_field_in(value, path);
  const char *raw = answers->next;
  if (*raw == '!') router_fail("%s", raw + 1);
  return (router_field_t){*raw && *raw != '!' ? raw : NULL};
}

router_field_t router_field_at(const router_record_t *record, const char *const *names, size_t count) {
  path_t path = {sdk_temporary(count * sizeof *path.ptr), count};
  for (size_t i = 0; i < count; i++) path.ptr[i] = WIRE(wire_text_t, router_text(names[i]));
  return find(record->value, path);
}

router_field_t router_field_in(router_bytes_t json, const char *path) { return find(json, split(path)); }

static bool is(router_field_t field, const char *raw) { return field.raw && strcmp(field.raw, raw) == 0; }

bool router_is_null(router_field_t field) { return is(field, "null"); }

router_bytes_t router_as_text(router_field_t field) {
  if (!field.raw || *field.raw != '"') return ROUTER_NULL;
  router_bytes_t raw = router_text(field.raw);
  if (!memchr(raw.data, '\\', raw.size)) return (router_bytes_t){raw.data + 1, raw.size - 2};
  wire_text_t text;
  return router_guest_fields_unescape(&WIRE(wire_text_t, raw), &text) ? sdk_taken(text.ptr, text.len) : ROUTER_NULL;
}

bool router_as_bool(router_field_t field, bool *value) {
  if (!is(field, "true") && !is(field, "false")) return false;
  *value = is(field, "true");
  return true;
}

bool router_as_int(router_field_t field, int64_t *value) {
  char *end;
  if (!field.raw) return false;
  errno = 0;
  int64_t number = strtoll(field.raw, &end, 10);
  if (*end || errno) return false;
  *value = number;
  return true;
}

bool router_as_uint(router_field_t field, uint64_t *value) {
  char *end;
  if (!field.raw || *field.raw == '-') return false;
  errno = 0;
  uint64_t number = strtoull(field.raw, &end, 10);
  if (*end || errno) return false;
  *value = number;
  return true;
}

bool router_as_double(router_field_t field, double *value) {
  char *end;
  if (!field.raw) return false;
  double number = strtod(field.raw, &end);
  if (*end) return false;
  *value = number;
  return true;
}
