config: router.yaml
schemas:
  - {id: 1, format: PROTOBUF, text: "${file:shipment.proto}"}
cases:
  - name: a shipment goes by its service, and then by its country
    input:
      - {value_schema: 1, value: {id: 1, service: EXPRESS, to: {country: DE}, sent_at: "2026-01-31T09:00:00Z"}}
      - {value_schema: 1, value: {id: 2, to: {country: DE, city: Köln}}}
      - {value_schema: 1, value: {id: 3}}
    expect:
      records:
        - topic: shipments-express
        - {topic: shipments-eu, value_schema: 1, value: {id: 2, to: {country: DE, city: Köln}}}
        - topic: shipments-other

  - name: a value that is not from the registry stops the router
    input: [{value: {id: 1}}]
    expect:
      error: not from a schema registry
