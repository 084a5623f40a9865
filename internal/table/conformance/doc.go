// Package conformance is the suite that every table format and every log must pass. It
// has only tests. They run each operation that makes a version (operations_test.go), on
// each registered format and each kind of log (world_test.go), through:
//
//	faults_test.go   a failure, a power cut, a panic or an interrupt at each storage call
//	races_test.go    at each call, another writer's commit, the table made again, or a second create
//	outcome_test.go  commits whose outcome stays unknown
//	reuse_test.go    a second merge on one open table
//
// One of the operations is a merge of the table into itself. A new format is tested as
// soon as it is registered. A new operation or log is one more entry in its list.
package conformance
