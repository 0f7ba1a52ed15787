now: 2026-01-31T09:00:00Z
cases:
  - name: decimals are exact
    modules:
      - use: builtin:map
        config:
          value: >-
            [decimal(value.a) + value.b, decimal(value.a) * 3, decimal(value.a) * 1, -decimal("1.50"), decimal(5) / 2,
            decimal(-2) / 3, decimal("5.5") % 2, decimal(value.big) - 1, round(value.b * 10.0 + 0.125, 2), round(-2.5, 0),
            decimal(value.big) == decimal(value.big) + decimal("0.01"), decimal(value.big) < decimal(value.big) + 0.01,
            decimal(null), 7 / 2, "a" + "b", [1].map(it, it + 1) + [3]]
    input: [{value: '{"a":0.10,"b":0.2,"big":12345678901234567890.10}'}]
    expect:
      records:
        - value: '[0.30,0.30,0.10,-1.50,2.5,-0.6666666666666666666666666666666667,1.5,12345678901234567889.10,2.13,-3,false,true,null,3,"ab",[2,3]]'

  - name: arithmetic that has no answer fails its record
    modules: [{use: "builtin:map", config: {value: decimal(value.a) / value.b}}]
    input: [{value: {a: 1, b: 0}}, {value: {a: "1e999999999", b: 1}}, {value: {a: one, b: 1}}, {value: {a: 1, b: x}}]
    expect:
      dead_letters: [{error: divides by zero}, {error: "`decimal` refuses"}, {error: "`decimal` refuses"}, {error: does not take}]

  - name: times are read and written in a format
    modules:
      - use: builtin:map
        config:
          value: >-
            [now(), format_time(timestamp, "%Y/%m/%d %H:%M:%S%.3f"), format_time("2026-01-31T00:30:00+01:00", "%F"),
            string(parse_time("31.01.2026", "%d.%m.%Y")), parse_time("1970-01-01 01 +0100", "%F %H %z")]
    input: [{value: x, timestamp: 1700000000847}]
    expect:
      records: [{value: [1769850000000, "2023/11/14 22:13:20.847", "2026-01-30", "2026-01-31T00:00:00Z", 0]}]

  - name: a format or a time that is wrong fails its record
    modules: [{use: "builtin:map", config: {value: 'format_time(parse_time(value.at, "%F"), value.format)'}}]
    input: [{value: {at: "2026-02-30", format: "%F"}}, {value: {at: "2026-02-03", format: "%Q"}}]
    expect:
      dead_letters: [{error: "`parse_time` refuses"}, {error: "its format has an unknown `%`"}]

  # The first is RFC 4231's second case, and the others are in Kafka's tests of murmur2, without their sign.
  - name: hashes agree with their standards
    modules:
      - use: builtin:map
        config: {value: '[hmac_sha256("Jefe", "what do ya want for nothing?"), hash("21"), hash("abc"), hash(key)]'}
    input: [{value: x}]
    expect:
      records: [{value: [5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843, 1173551340, 479470107, null]}]

  - name: macros take two variables and keep the order of a map, a name can be bound, and one can be quoted
    modules:
      - use: builtin:map
        config:
          value: >-
            [value.m.transformMap(k, v, k != "y", v + 1), value.m.transformMapEntry(k, v, {k + k: v}),
            value.l.transformList(i, v, i * v), value.m.all(k, v, v > 0), value.l.exists(i, v, i == 1 && v == 6),
            cel.bind(it, value.m, it.z + it.a), value.`a-b`]
    input: [{value: '{"m":{"z":1,"y":2,"x":3,"a":4},"l":[5,6],"a-b":true}'}]
    expect:
      records: [{value: '[{"z":2,"x":4,"a":5},{"zz":1,"yy":2,"xx":3,"aa":4},[0,6],true,true,5,true]'}]
