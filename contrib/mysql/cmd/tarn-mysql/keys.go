package main

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/tarn-table/tarn/contrib/mysql"
)

func keygenCommand() *cobra.Command {
	return &cobra.Command{
		Use: "keygen FILE", Short: "Write new keys for sensitive columns", Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			keys, err := mysql.GenerateKeys()
			if err != nil {
				return err
			}
			return keys.Save(args[0])
		},
	}
}

func decryptCommand() *cobra.Command {
	return &cobra.Command{
		Use: "decrypt KEYS COLUMN...", Short: "Decrypt columns of the JSON Lines on standard input", Args: cobra.MinimumNArgs(2),
		Example: "  tarn scan lake/shop.users --format jsonl | tarn-mysql decrypt keys.json email",
		RunE: func(cmd *cobra.Command, args []string) error {
			keys, err := mysql.LoadKeys(args[0])
			if err != nil {
				return err
			}
			in, out := json.NewDecoder(cmd.InOrStdin()), bufio.NewWriter(cmd.OutOrStdout())
			encoder := json.NewEncoder(out)
			encoder.SetEscapeHTML(false)
			for n := 1; ; n++ {
				var row map[string]json.RawMessage
				if err = in.Decode(&row); errors.Is(err, io.EOF) {
					return out.Flush()
				}
				for _, name := range args[1:] {
					if err == nil {
						err = decryptField(keys, row, name)
					}
				}
				if err == nil {
					err = encoder.Encode(row)
				}
				if err != nil {
					return errors.Join(fmt.Errorf("row %d: %w", n, err), out.Flush())
				}
			}
		},
	}
}

// decryptField leaves a value that is no text in base64, as JSON Lines have binary values.
func decryptField(keys *mysql.Keys, row map[string]json.RawMessage, name string) error {
	var stored []byte
	if row[name] == nil {
		return fmt.Errorf("there is no column %s", name)
	} else if json.Unmarshal(row[name], &stored) != nil {
		return fmt.Errorf("the column %s is not encrypted", name)
	} else if stored == nil {
		return nil
	}
	text, err := keys.Decrypt(stored)
	if err != nil {
		return fmt.Errorf("column %s: %w", name, err)
	}
	if !utf8.Valid(text) {
		text = base64.StdEncoding.AppendEncode(nil, text)
	}
	row[name], err = json.Marshal(string(text))
	return err
}
