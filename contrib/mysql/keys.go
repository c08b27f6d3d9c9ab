package mysql

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/tink-crypto/tink-go/v2/aead"
	"github.com/tink-crypto/tink-go/v2/daead"
	"github.com/tink-crypto/tink-go/v2/insecurecleartextkeyset"
	"github.com/tink-crypto/tink-go/v2/keyset"
	"github.com/tink-crypto/tink-go/v2/tink"

	"github.com/tarn-table/tarn/contrib/mysql/internal/column"
)

// Keys encrypts and decrypts sensitive values with two Tink keysets.
//
// A stored value is one byte that names the keyset, then Tink's ciphertext of
// the value's text, with no associated data. So it survives the renaming of its
// column, and joinable values are equal across tables.
type Keys struct {
	randomized    tink.AEAD
	deterministic tink.DeterministicAEAD
	handles       [2]*keyset.Handle
}

// NewKeys takes a keyset of AEAD keys and one of deterministic AEAD keys, such
// as those that a key management service unwraps.
func NewKeys(randomized, deterministic *keyset.Handle) (*Keys, error) {
	k := &Keys{handles: [2]*keyset.Handle{randomized, deterministic}}
	var err, other error
	k.randomized, err = aead.New(randomized)
	k.deterministic, other = daead.New(deterministic)
	if err = errors.Join(err, other); err != nil {
		return nil, err
	}
	return k, nil
}

// GenerateKeys makes new keys for AES-256-GCM and AES-SIV.
func GenerateKeys() (*Keys, error) {
	randomized, err := keyset.NewHandle(aead.AES256GCMKeyTemplate())
	if err != nil {
		return nil, err
	}
	deterministic, err := keyset.NewHandle(daead.AESSIVKeyTemplate())
	if err != nil {
		return nil, err
	}
	return NewKeys(randomized, deterministic)
}

var keysetNames = [2]string{"randomized", "deterministic"}

// Save writes the keys, in the clear, to a new file that only its owner can read.
func (k *Keys) Save(path string) error {
	keysets := map[string]json.RawMessage{}
	for i, name := range keysetNames {
		var text bytes.Buffer
		if err := insecurecleartextkeyset.Write(k.handles[i], keyset.NewJSONWriter(&text)); err != nil {
			return err
		}
		keysets[name] = text.Bytes()
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(keysets), file.Sync(), file.Close())
}

// LoadKeys reads a file that Save wrote.
func LoadKeys(path string) (*Keys, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	malformed := fmt.Errorf("%s is not a file of keys", path) // a parser's message could quote them
	var keysets map[string]json.RawMessage
	if json.Unmarshal(text, &keysets) != nil {
		return nil, malformed
	}
	var handles [2]*keyset.Handle
	for i, name := range keysetNames {
		if handles[i], err = insecurecleartextkeyset.Read(keyset.NewJSONReader(bytes.NewReader(keysets[name]))); err != nil {
			return nil, malformed
		}
	}
	return NewKeys(handles[0], handles[1])
}

func (k *Keys) encrypt(dst, text []byte, how seal) ([]byte, error) {
	encrypt := k.randomized.Encrypt
	if how == deterministic {
		encrypt = k.deterministic.EncryptDeterministically
	}
	sealed, err := encrypt(text, nil)
	return append(append(dst, byte(how)), sealed...), err
}

// Joinable returns what a joinable column or a key holds for a value, to look it up.
func (k *Keys) Joinable(text []byte) ([]byte, error) { return k.encrypt(nil, text, deterministic) }

// ErrWrongKeys reports a value that is damaged, or was not encrypted with these keys.
var ErrWrongKeys = errors.New("the value is damaged, or was not encrypted with these keys")

// Decrypt returns the text of a stored value, or the bytes of a binary one.
func (k *Keys) Decrypt(stored []byte) ([]byte, error) {
	if len(stored) == 0 || seal(stored[0]) != randomized && seal(stored[0]) != deterministic {
		return nil, ErrWrongKeys
	}
	decrypt := k.randomized.Decrypt
	if seal(stored[0]) == deterministic {
		decrypt = k.deterministic.DecryptDeterministically
	}
	text, err := decrypt(stored[1:], nil)
	if err != nil {
		return nil, ErrWrongKeys
	}
	return text, nil
}

// DecryptColumn decrypts each value of an encrypted column. Nulls stay null.
func (k *Keys) DecryptColumn(values arrow.Array) (*array.Binary, error) {
	stored, ok := values.(*array.Binary)
	if !ok {
		return nil, fmt.Errorf("a column of type %s is not encrypted", values.DataType())
	}
	return mapValues(values, func(i int) ([]byte, error) { return k.Decrypt(stored.Value(i)) })
}

func (k *Keys) encryptColumn(values arrow.Array, how seal) (*array.Binary, error) {
	var text, sealed []byte
	return mapValues(values, func(i int) (_ []byte, err error) {
		text = column.AppendText(text[:0], values, i)
		sealed, err = k.encrypt(sealed[:0], text, how)
		return sealed, err
	})
}

func mapValues(values arrow.Array, convert func(i int) ([]byte, error)) (*array.Binary, error) {
	out := array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.Binary)
	out.Reserve(values.Len())
	for i := range values.Len() {
		if values.IsNull(i) {
			out.AppendNull()
			continue
		}
		value, err := convert(i)
		if err != nil {
			return nil, fmt.Errorf("row %d: %w", i+1, err)
		}
		out.Append(value)
	}
	return out.NewBinaryArray(), nil
}

// fingerprint differs for keys under which joinable values would differ.
func (k *Keys) fingerprint() ([]byte, error) { return k.Joinable([]byte("\x00tarn-mysql fingerprint")) }
