package console

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/lite/lite/pkg/atomicfile"
)

const (
	sessionLife = 12 * time.Hour
	// sessionsPerUser bounds what one user can make the server keep. A further login ends that user's oldest.
	sessionsPerUser = 20
)

// identity is whom a session acts as: the token's holder if there is one, and otherwise the user.
type identity struct {
	User     string   `json:"user"`
	Groups   []string `json:"groups,omitempty"`
	Token    string   `json:"token,omitempty"`
	ReadOnly bool     `json:"readOnly,omitempty"`
}

// secrets are the two halves that a browser holds. The server keeps neither.
type secrets struct{ cookie, key string }

type session struct {
	ID   []byte `json:"id"`
	User string `json:"user"`
	// Sealed is the identity, encrypted with the secrets. So the file gives away no token, and logs nobody in.
	Sealed []byte    `json:"sealed"`
	Began  time.Time `json:"began"`

	// live ends with the session, and so do the requests that still stream.
	live   context.Context
	cancel context.CancelFunc
}

type sessions struct {
	file, authority string
	log             *slog.Logger

	mu     sync.Mutex
	loaded bool
	salt   [sha256.Size]byte
	all    []*session // the oldest first
}

// lock also loads the file, and forgets the sessions that are over.
func (s *sessions) lock() {
	s.mu.Lock()
	if !s.loaded {
		s.loaded = true
		authority, _ := os.ReadFile(s.authority) // no server starts without it
		s.salt = sha256.Sum256(authority)
		var saved []session
		if text, err := os.ReadFile(s.file); err == nil && json.Unmarshal(text, &saved) == nil {
			for _, old := range saved {
				s.add(old)
			}
		}
	}
	s.all = slices.DeleteFunc(s.all, func(old *session) bool { return old.live.Err() != nil })
}

func (s *sessions) add(next session) {
	// How old a session from the future is, nobody can tell.
	if age := time.Since(next.Began); age > -time.Minute {
		next.live, next.cancel = context.WithTimeout(context.Background(), sessionLife-age)
		s.all = append(s.all, &next)
	}
}

func (s *sessions) derive(held secrets) (id []byte, seal cipher.AEAD) {
	key := sha256.Sum256(fmt.Appendf(s.salt[:], "%q%q", held.cookie, held.key))
	hash := sha256.Sum256(key[:])
	// Neither can fail with a key of this size.
	block, _ := aes.NewCipher(key[:])
	seal, _ = cipher.NewGCMWithRandomNonce(block)
	return hash[:], seal
}

func (s *sessions) begin(who identity) secrets {
	s.lock()
	defer s.mu.Unlock()
	others := slices.DeleteFunc(slices.Clone(s.all), func(old *session) bool { return old.User != who.User })
	if len(others) >= sessionsPerUser {
		others[0].cancel()
	}
	held := secrets{rand.Text(), rand.Text()}
	id, seal := s.derive(held)
	plain, _ := json.Marshal(who) // it is plain data
	s.add(session{ID: id, User: who.User, Sealed: seal.Seal(nil, nil, plain, nil), Began: time.Now()})
	// A full disk is a reason to open the console, and must not keep anyone out.
	if err := s.save(); err != nil {
		s.log.Warn("this session of the console ends when lite stops", "err", err)
	}
	return held
}

// find returns nil unless the secrets are those of a session.
func (s *sessions) find(held secrets) (*session, identity) {
	s.lock()
	defer s.mu.Unlock()
	id, seal := s.derive(held)
	var who identity
	for _, found := range s.all {
		if !slices.Equal(found.ID, id) {
			continue
		}
		if plain, err := seal.Open(nil, nil, found.Sealed, nil); err == nil && json.Unmarshal(plain, &who) == nil {
			return found, who
		}
	}
	return nil, who
}

// end fails only if a restart could bring the sessions back.
func (s *sessions) end(which func(*session) bool) (ended int, err error) {
	s.lock()
	defer s.mu.Unlock()
	for _, old := range s.all {
		if which(old) {
			old.cancel()
			ended++
		}
	}
	if s.save() != nil {
		// This works on a full disk too. The other sessions then last until lite stops.
		if err := os.Remove(s.file); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return ended, fmt.Errorf("logged out, but only until lite restarts: %w", err)
		}
	}
	return ended, nil
}

func (s *sessions) save() error {
	s.all = slices.DeleteFunc(s.all, func(old *session) bool { return old.live.Err() != nil })
	return atomicfile.WriteJSON(s.file, s.all)
}
