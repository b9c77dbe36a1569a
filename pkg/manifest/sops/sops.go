// Package sops reads the files that SOPS has encrypted to an age key. Its errors never quote a value.
package sops

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Mark is in every encrypted file, and in some others.
const Mark = "ENC[AES256_GCM,data:"

const metadataField = "sops"

var (
	encryptedValue = regexp.MustCompile(`^ENC\[AES256_GCM,data:([^,]*),iv:([^,]+),tag:([^,]+),type:(\w+)\]$`)

	errChanged = errors.New("it was changed after SOPS encrypted it: take it from version control again, and edit it only with `sops edit`")
)

// Stanza is the file's key, encrypted to one recipient.
type Stanza struct {
	Recipient string `yaml:"recipient"`
	Key       string `yaml:"enc"`
}

type metadata struct {
	Age          []Stanza    `yaml:"age"`
	Groups       []yaml.Node `yaml:"key_groups"`
	LastModified string      `yaml:"lastmodified"`
	MAC          string      `yaml:"mac"`
	// OnlyEncrypted leaves the values in the clear out of the MAC.
	OnlyEncrypted bool `yaml:"mac_only_encrypted"`
}

// Unlock returns the key of a file, or nil if each encrypted value is to be replaced by a sample.
type Unlock func([]Stanza) ([]byte, error)

// Decrypt returns a file in the clear. Its name tells its format, as it does to SOPS. A file that is not encrypted stays as it is.
func Decrypt(name string, data []byte, unlock Unlock) ([]byte, error) {
	format := formatOf(name)
	documents, err := format.read(data)
	if err != nil {
		if hasMAC.Match(data) {
			return nil, errors.New("it is encrypted, but is cut off or not in a format that lite reads: use YAML, JSON, dotenv or binary")
		}
		return data, nil // whoever parses it says what is wrong
	}
	all := make([]*metadata, len(documents))
	for i, document := range documents {
		if all[i], err = takeMetadata(document); err != nil {
			return nil, err
		} else if all[i] == nil && hasEncrypted(document) {
			return nil, errors.New("it has encrypted values, but has lost the field sops that opens them: copy the whole file again")
		}
	}
	if !slices.ContainsFunc(all, func(m *metadata) bool { return m != nil }) {
		return data, nil
	}
	// One MAC covers all the documents of a file, and several files may have been joined.
	for first, next := 0, 0; first < len(documents); first = next {
		for next = first + 1; next < len(all) && all[first] != nil && all[next] != nil && all[next].MAC == all[first].MAC; {
			next++
		}
		if all[first] != nil {
			if err := all[first].open(documents[first:next], unlock); err != nil {
				return nil, err
			}
		}
	}
	return format.write(documents)
}

// hasMAC matches the metadata at the top level of YAML or INI, and in JSON.
var hasMAC = regexp.MustCompile(`(?m)^(sops:|\[sops\]|\s*"sops": *\{)`)

func takeMetadata(document *yaml.Node) (*metadata, error) {
	for i := 0; document.Kind == yaml.MappingNode && i < len(document.Content); i += 2 {
		if document.Content[i].Value != metadataField {
			continue
		}
		m := &metadata{}
		if document.Content[i+1].Decode(m) != nil || m.MAC == "" {
			return nil, nil
		}
		if len(m.Groups) > 0 {
			return nil, errors.New("it needs keys of several groups, and lite has one: encrypt it to a plain list of age recipients")
		} else if len(m.Age) == 0 {
			return nil, errors.New("SOPS has encrypted it to no age key, and lite reads no other: encrypt it with `sops --age`")
		}
		document.Content = slices.Delete(document.Content, i, i+2)
		return m, nil
	}
	return nil, nil
}

func hasEncrypted(node *yaml.Node) bool {
	return encryptedValue.MatchString(node.Value) || slices.ContainsFunc(node.Content, hasEncrypted)
}

func (m *metadata) open(documents []*yaml.Node, unlock Unlock) error {
	key, err := unlock(m.Age)
	if err != nil {
		return err
	}
	o := opener{key: key, sum: sha512.New(), onlyEncrypted: m.OnlyEncrypted}
	if m.OnlyEncrypted {
		seed := sha256.Sum256([]byte("sops"))
		o.sum.Write(seed[:])
	}
	for _, document := range documents {
		if err := o.walk(document, ""); err != nil {
			return err
		}
	}
	if key == nil {
		return nil
	}
	modified, _ := time.Parse(time.RFC3339, m.LastModified) // any other time fails below
	if mac, _, err := o.decrypt(m.MAC, modified.Format(time.RFC3339)); err != nil || mac != fmt.Sprintf("%X", o.sum.Sum(nil)) {
		return errChanged
	}
	return nil
}

// opener decrypts values in place, and sums them up as SOPS does.
type opener struct {
	key           []byte
	sum           hash.Hash
	onlyEncrypted bool
}

// walk takes the path with which the values below node were sealed. Items of a list add nothing to it.
func (o opener) walk(node *yaml.Node, path string) error {
	node.HeadComment, node.LineComment, node.FootComment = "", "", ""
	switch node.Kind {
	case yaml.MappingNode:
		for i := 0; i < len(node.Content); i += 2 {
			name := node.Content[i]
			name.HeadComment, name.LineComment, name.FootComment = "", "", ""
			if err := o.walk(node.Content[i+1], path+name.Value+":"); err != nil {
				return err
			}
		}
	case yaml.SequenceNode:
		node.Content = slices.DeleteFunc(node.Content, func(item *yaml.Node) bool {
			return encryptedValue.MatchString(item.Value) && strings.HasSuffix(item.Value, ",type:comment]")
		})
		for _, item := range node.Content {
			if err := o.walk(item, path); err != nil {
				return err
			}
		}
	case yaml.ScalarNode:
		return o.scalar(node, path)
	default:
		return errChanged // SOPS writes no alias
	}
	return nil
}

func (o opener) scalar(node *yaml.Node, path string) error {
	if !encryptedValue.MatchString(node.Value) {
		if !o.onlyEncrypted {
			o.sum.Write(summed(node))
		}
		return nil
	}
	text, kind, err := o.decrypt(node.Value, path)
	if err != nil {
		return err
	}
	o.sum.Write([]byte(text))
	*node = yaml.Node{Kind: yaml.ScalarNode, Value: text}
	switch kind {
	case "bool":
		node.Value = strings.ToLower(text)
	case "int", "float":
	default:
		node.Tag, node.Style = "!!str", yaml.DoubleQuotedStyle
	}
	return nil
}

// summed is how SOPS writes a value in the clear into the MAC.
func summed(node *yaml.Node) []byte {
	var (
		yes    bool
		whole  int64
		number float64
		moment time.Time
	)
	switch tag := node.ShortTag(); {
	case tag == "!!null":
		return nil
	case tag == "!!bool" && node.Decode(&yes) == nil && yes:
		return []byte("True")
	case tag == "!!bool":
		return []byte("False")
	case tag == "!!int" && node.Decode(&whole) == nil:
		return strconv.AppendInt(nil, whole, 10)
	case tag == "!!float" && node.Decode(&number) == nil:
		return strconv.AppendFloat(nil, number, 'f', -1, 64)
	case tag == "!!timestamp" && node.Decode(&moment) == nil:
		return moment.AppendFormat(nil, time.RFC3339Nano)
	}
	return []byte(node.Value)
}

func (o opener) decrypt(value, path string) (text, kind string, err error) {
	match := encryptedValue.FindStringSubmatch(value)
	if match == nil {
		return "", "", errChanged
	}
	if kind = match[4]; o.key == nil {
		return sample(kind), kind, nil
	}
	var parts [3][]byte
	for i := range parts {
		if parts[i], err = base64.StdEncoding.DecodeString(match[i+1]); err != nil {
			return "", "", errChanged
		}
	}
	block, err := aes.NewCipher(o.key)
	if err != nil {
		return "", "", errChanged
	}
	gcm, err := cipher.NewGCMWithNonceSize(block, len(parts[1]))
	if err != nil {
		return "", "", errChanged
	}
	plain, err := gcm.Open(nil, parts[1], bytes.Join([][]byte{parts[0], parts[2]}, nil), []byte(path))
	if err != nil {
		return "", "", errChanged
	}
	return string(plain), kind, nil
}

// Sample stands for a text that cannot be decrypted here. It is base64, a name and a quantity alike.
const Sample = "10000000"

func sample(kind string) string {
	if kind == "bool" {
		return "true"
	}
	return Sample
}
