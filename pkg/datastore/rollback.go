package datastore

import "fmt"

// RollbackError ends a server whose shared store has lost writes that it had passed on.
type RollbackError struct {
	// Lost is one of their revisions.
	Lost int64
	// Floor is a revision that the next start must pass. It is far ahead, as new writes may hide the loss by then.
	Floor int64
}

func (w RollbackError) Error() string {
	return fmt.Sprintf("the database has gone back and lost revision %d, as after a restore or a failover: start lite again", w.Lost)
}
