// Package schema reads and makes the schema files of a Paimon table, and fits the values
// of an older schema to a newer one.
//
// # Format
//
// The file schema/schema-N is a JSON object, and never changes. A change of the table's
// columns or options is the next file. Each data file records the id of its schema.
//
//	{
//	  "version": 3,
//	  "id": 0,
//	  "fields": [
//	    {"id": 0, "name": "day", "type": "DATE NOT NULL"},
//	    {"id": 1, "name": "tags", "type": {"type": "ARRAY", "element": "STRING"}}
//	  ],
//	  "highestFieldId": 1,
//	  "partitionKeys": ["day"],
//	  "primaryKeys": [],
//	  "options": {"file.compression": "zstd"},
//	  "timeMillis": 1750000000000
//	}
//
// A scalar type is SQL text, such as "DECIMAL(10, 2)". A nested type is an object, whose
// "type" says which further keys it has. Either kind may end in NOT NULL.
//
//	ARRAY, MULTISET   element
//	VECTOR            element, length
//	MAP               key, value
//	ROW               fields, each with an id, a name and a type
//
// # Evolution
//
// A field keeps its id for life, and no id is used twice: highestFieldId remembers the
// last. So a field survives a rename, and a name that is dropped and added again is another
// field. Fit converts the values in an old data file to the current type of their field,
// with the results of Paimon's Java library (convert.go).
package schema
