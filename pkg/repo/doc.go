// Package repo keeps execution state in Postgres; all SQL on the state tables is
// here. It belongs to the engine, and is not a stable API.
//
// # Ownership
//
// A manager owns an execution, and a worker a partition, under a random token.
// The token is stored in the owned row and has a lease, which its process renews
// every second. Only the database's clock is trusted.
//
// The lease decides when ownership may move; the token decides who may write.
// Every transaction of an owner ends with a fence: an update that finds no row
// unless the token is still there (and, for a partition, the checkpoint is the
// one before). An owner that wakes after a takeover can therefore commit nothing.
// Tokens are random because a crash can take back an asynchronous commit, after
// which a counter would be issued twice.
//
// A frozen owner keeps its locks, so each of its transactions carries its token
// in application_name, and whoever revokes a lease ends the backends of that name.
//
// # Partitions
//
//	PENDING → STARTED    a worker claims it
//	STARTED → PENDING    the worker releases it, or the manager finds its lease lapsed
//	STARTED → COMPLETED
//	STARTED → FAILED     and the step is halted; a restart makes it PENDING again
//
// # Durability
//
// Workers commit chunks without waiting for the disk: a crash takes back rows and
// checkpoint together. The manager's commits do wait, and the write-ahead log is
// flushed in order, so a step that is recorded as ended has all its chunks on disk.
package repo
