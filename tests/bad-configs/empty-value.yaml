dead_letter:
  topic:
#| error: router.yaml:2: `dead_letter.topic` must be text, but it is empty
