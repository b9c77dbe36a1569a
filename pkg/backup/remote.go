package backup

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"time"
)

// A running server takes backups at these paths, and answers with a stream of
// messages.
const (
	// CreatePath adds a backup to the backup directory.
	CreatePath = "/lite/backups"
	// UpgradeQuery, after CreatePath, asks for a backup of the kind Upgrade.
	UpgradeQuery = "kind=upgrade"
	// VolumesQuery, after that or DownloadPath, asks for the volumes too.
	VolumesQuery = "volumes=true"
	// UploadPath sends a backup to S3.
	UploadPath = "/lite/backups/s3"
	// DownloadPath sends an archive to the caller.
	DownloadPath = "/lite/backups/download"
)

// message is one line of the answer. The last has Entry or Error, so an answer
// that is cut short cannot pass for a whole one.
type message struct {
	Done float64 `json:"done,omitempty"`
	// Bytes is how much of the archive follows the line, as it is.
	Bytes int64 `json:"bytes,omitempty"`
	// Data is how an earlier release sends the archive. One still runs while an upgrade is being prepared.
	Data  []byte `json:"data,omitempty"`
	Entry *Entry `json:"entry,omitempty"`
	Error string `json:"error,omitempty"`
}

type sender struct {
	w       http.ResponseWriter
	percent int
}

// stallLimit ends an answer that the caller has stopped reading, which frees its copy of the database.
const stallLimit = 5 * time.Minute

func (s *sender) send(m message, raw ...byte) error {
	control := http.NewResponseController(s.w)
	// The deadline covers only this write, as the next may be long in coming.
	_ = control.SetWriteDeadline(time.Now().Add(stallLimit))
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	if err := json.NewEncoder(s.w).Encode(m); err != nil {
		return err
	}
	if _, err := s.w.Write(raw); err != nil {
		return err
	}
	return control.Flush()
}

func (s *sender) Write(data []byte) (int, error) {
	return len(data), s.send(message{Bytes: int64(len(data))}, data...)
}

func (s *sender) progress(done float64) {
	if percent := int(100 * done); percent > s.percent {
		s.percent = percent
		_ = s.send(message{Done: done}) // If the caller has gone, the request's context ends.
	}
}

// Respond answers a request with the progress, the data and the outcome of take.
func Respond(w http.ResponseWriter, take func(archive io.Writer, progress Progress) (Entry, error)) {
	w.Header().Set("Content-Type", "application/octet-stream")
	s := &sender{w: w}
	entry, err := take(s, s.progress)
	last := message{Entry: &entry}
	if err != nil {
		last = message{Error: err.Error()}
	}
	_ = s.send(last) // Nobody is left to tell.
}

// Receive reads what Respond sends.
func Receive(answer io.Reader, archive io.Writer, progress Progress) (Entry, error) {
	for stream := bufio.NewReader(answer); ; {
		var m message
		line, err := stream.ReadBytes('\n')
		if err == nil {
			err = json.Unmarshal(line, &m)
		}
		if err == nil {
			_, err = io.CopyN(archive, stream, m.Bytes)
		}
		switch {
		case errors.As(err, new(*fs.PathError)):
			return Entry{}, err // of the archive's own file
		case err != nil:
			return Entry{}, fmt.Errorf("the server did not finish the backup: %w", err)
		case m.Error != "":
			return Entry{}, errors.New(m.Error)
		case m.Entry != nil:
			return *m.Entry, nil
		case m.Data != nil:
			if _, err := archive.Write(m.Data); err != nil {
				return Entry{}, err
			}
		case m.Done > 0:
			progress(m.Done)
		}
	}
}
