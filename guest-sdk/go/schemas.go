package router

// Schema is one that the registry holds.
type Schema struct {
	ID int32
	// Format is "AVRO", "JSON" or "PROTOBUF".
	Format string
	Text   string
	// References has every schema that it refers to, dependencies first.
	References []SchemaReference
}

// SchemaReference is a schema that another refers to by this name.
type SchemaReference struct {
	Name string
	Text string
}

// SchemaByID asks the schema registry. The router caches answers and waits out outages, so an error is final.
func SchemaByID(id int32) (Schema, error) { return schemaByID(id) }

// SchemaByGUID takes the GUID of a header in the usual form of a UUID. The schema's ID can then be -1.
func SchemaByGUID(guid string) (Schema, error) { return schemaByGUID(guid) }

// LatestSchema returns the latest version of a subject.
func LatestSchema(subject string) (Schema, error) { return latestSchema(subject) }

// RegisterSchema returns the schema's id.
func RegisterSchema(subject, format, text string) (int32, error) {
	return registerSchema(subject, format, text)
}
