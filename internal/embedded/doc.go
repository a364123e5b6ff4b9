// Package embedded provides the servers that Windrow uses when nothing is configured: a NATS server
// inside the process, and a private Postgres that keeps its data.
//
// The private Postgres is the child of a keeper, which is this program started again and detached from the
// command that needed it. They agree through file locks, which the kernel releases however a process ends:
//
//   - users.lock is shared by every command that has the server open. The keeper waits to hold it alone,
//     then stops the server and exits. A command that arrives meanwhile waits, and starts a new keeper.
//   - keeper.lock is held by the keeper for as long as it lives.
//   - gate.lock is held to join, to leave, and to look at keeper.lock. A new keeper inherits it and lets go
//     once the server is up, so whoever finds a keeper from inside the gate can trust the stored port.
//   - server.lock is inherited by every Postgres process. When it is free, none is left.
package embedded
