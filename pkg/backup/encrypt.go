package backup

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"filippo.io/age"
	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/agekey"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/hostfs"
)

// Suffix ends the name of an archive, and EncryptedSuffix follows it if that is encrypted.
const (
	Suffix          = ".tar.gz"
	EncryptedSuffix = ".age"
)

// ownKeyFile holds the key with which a server reads its own archives in a backup directory elsewhere.
func ownKeyFile(dir datadir.Dir) string { return filepath.Join(dir.PKI(), "backup.key") }

// OwnIdentities is empty unless the server has encrypted an archive in its backup directory.
func OwnIdentities(dir datadir.Dir) []age.Identity {
	identities, _ := agekey.Read(ownKeyFile(dir)) // the archive then says that it needs a key
	return identities
}

func ownRecipient(dir datadir.Dir) (age.Recipient, error) {
	identities, err := agekey.ReadOrMake(ownKeyFile(dir), age.GenerateHybridIdentity)
	if err != nil {
		return nil, err
	}
	key, ok := identities[0].(*age.HybridIdentity)
	if !ok {
		return nil, fmt.Errorf("%s is not a key that lite made: move it away", ownKeyFile(dir))
	}
	return key.Recipient(), nil
}

func (s Setup) recipients() (all []age.Recipient, err error) {
	for _, text := range s.Recipients {
		r, err := agekey.ParseRecipients(text)
		if err != nil {
			return nil, fmt.Errorf("backup-recipient: %w", err)
		}
		all = append(all, r...)
	}
	return all, nil
}

// encryptsIn reports whether what is written to a place must be encrypted.
func (s Setup) encryptsIn(place string, dir datadir.Dir) bool {
	if len(s.Recipients) == 0 {
		return false
	}
	var here, data unix.Stat_t
	// A disk that is mounted inside the data directory can be carried away too.
	return !hostfs.Within(hostfs.Resolve(place), hostfs.Resolve(string(dir))) ||
		unix.Stat(place, &here) == nil && unix.Stat(string(dir), &data) == nil && here.Dev != data.Dev
}

// pack compresses what write writes, and encrypts it if there are recipients.
func pack(w io.Writer, recipients []age.Recipient, write func(io.Writer) error) (err error) {
	if len(recipients) > 0 {
		// age mixes post-quantum keys with classic ones only if it cannot tell them apart. The owner's keys may be of either kind.
		var unlabelled []age.Recipient
		for _, r := range recipients {
			unlabelled = append(unlabelled, struct{ age.Recipient }{r})
		}
		encrypted, err := age.Encrypt(w, unlabelled...)
		if err != nil {
			return err
		}
		if err := pack(encrypted, nil, write); err != nil {
			return err
		}
		return encrypted.Close()
	}
	// Higher levels cost a small machine much time for little gain.
	zip, err := gzip.NewWriterLevel(w, gzip.BestSpeed)
	if err != nil {
		return err
	}
	if err := write(zip); err != nil {
		return err
	}
	return zip.Close()
}

// errEncrypted is the fault of whoever reads, not of the archive.
var errEncrypted = errors.New("it is encrypted, and no key at hand opens it: " +
	"--identity must name the `age-keygen` file whose public key was in backup-recipient")

// decrypt passes on an archive that is not encrypted.
func decrypt(r io.Reader, identities []age.Identity) (io.Reader, error) {
	const intro = "age-encryption.org/"
	buffered := bufio.NewReader(r)
	if start, _ := buffered.Peek(len(intro)); !bytes.Equal(start, []byte(intro)) {
		return buffered, nil
	}
	plain, err := age.Decrypt(buffered, identities...)
	if len(identities) == 0 || errors.As(err, new(*age.NoIdentityMatchError)) {
		return nil, errEncrypted
	} else if err != nil {
		return nil, damaged(err)
	}
	return plain, nil
}
