config: router.yaml
cases:
  - name: shards merge, with their tombstones
    input:
      - {topic: db.users_s1, key: "1", value: {after: {id: 1}}}
      - {topic: db.users_s2, key: "2", value: null}
    expect:
      records:
        - {topic: db.users, key: "1", value: {after: {id: 1}}}
        - {topic: db.users, key: "2", value: null}

  - name: a shared topic is split by table
    input:
      - {topic: db.changes, value: {source: {table: orders}, op: c}}
      - {topic: db.changes, key: {id: 1, __dbz__physicalTableIdentifier: shop.public.orders}, value: null}
    expect:
      records: [{topic: db.orders}, {topic: db.orders, value: null}]

  - name: Connect's wrapper makes no difference
    input:
      - {topic: db.changes, value: {schema: {type: struct}, payload: {source: {table: orders}, op: c}}}
      - {topic: db.changes, key: {schema: {type: struct}, payload: {__dbz__physicalTableIdentifier: shop.public.orders}}, value: null}
    expect:
      records: [{topic: db.orders}, {topic: db.orders, value: null}]

  - name: a record that names no table stops the router
    input: [{topic: db.changes, value: {id: 1}}]
    expect:
      error: there is no field `source`
