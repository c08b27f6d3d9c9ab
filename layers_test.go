package tarn

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/tarn-table/tarn/"

// layers is ordered from the top. Other internal packages are below them all.
var layers = []string{"table", "compaction", "index", "metadata", "filegroup", "internal/ops", "timeline"}

// testSupport may import anything, and only tests and benchmarks import it.
var testSupport = regexp.MustCompile(`test$|^internal/(model|behaviour|simulation)`)

func list(t *testing.T, args ...string) []string {
	t.Helper()
	out, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
	if err != nil {
		t.Fatalf("go list %v: %v", args, err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

func depth(pkg string) int {
	if i := slices.Index(layers, pkg); i >= 0 {
		return i
	} else if strings.HasPrefix(pkg, "internal/") {
		return len(layers)
	}
	return -1
}

func TestImportsPointDownward(t *testing.T) {
	for _, line := range list(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		paths := strings.Fields(line)
		from := strings.TrimPrefix(paths[0], module)
		if testSupport.MatchString(from) || strings.HasPrefix(from, "bench") {
			continue
		}
		for _, path := range paths[1:] {
			to, ours := strings.CutPrefix(path, module)
			if ours && (depth(to) < depth(from) || testSupport.MatchString(to) || depth(from) < 0 && strings.HasPrefix(to, "internal/")) {
				t.Errorf("%s imports %s", from, to)
			}
		}
	}
}

func TestTheLibraryLinksNoCloudSDK(t *testing.T) {
	sdk := regexp.MustCompile(`^(github.com/(aws|Azure)/|cloud.google.com/go/storage)`)
	for _, path := range list(t, "-deps", "./table") {
		if sdk.MatchString(path) {
			t.Errorf("package table depends on %s", path)
		}
	}
}

// A caller can name every type that it meets in the packages meant for callers.
// Where one is defined in an internal package, an alias gives it a public name.
func TestPublicSignaturesNameNoInternalType(t *testing.T) {
	for _, dir := range []string{"table", "index", "index/indextest"} {
		names, _ := filepath.Glob(dir + "/*.go")
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
			files := token.NewFileSet()
			file, err := parser.ParseFile(files, name, nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			internal := map[string]bool{}
			for _, spec := range file.Imports {
				internal[path.Base(strings.Trim(spec.Path.Value, `"`))] = strings.Contains(spec.Path.Value, "/internal/")
			}
			// This strips the file of function bodies and of all that is unexported.
			if _, err := doc.NewFromFiles(files, []*ast.File{file}, dir); err != nil {
				t.Fatal(err)
			}
			ast.Inspect(file, func(n ast.Node) bool {
				switch n := n.(type) {
				case *ast.ValueSpec:
					return false
				case *ast.TypeSpec:
					return !n.Assign.IsValid()
				case *ast.FuncDecl:
					return n.Recv == nil || ast.IsExported(strings.TrimLeft(types.ExprString(n.Recv.List[0].Type), "*"))
				case *ast.SelectorExpr:
					if internal[types.ExprString(n.X)] {
						t.Errorf("%s exports %s", files.Position(n.Pos()), types.ExprString(n))
					}
				}
				return true
			})
		}
	}
}

// The manual's Go samples are copies of code that is compiled, whatever the indenting.
func TestTheManualsSamplesCompile(t *testing.T) {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	var code strings.Builder
	pages := map[string]string{}
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if ext := filepath.Ext(path); err != nil || entry.IsDir() || ext != ".go" && ext != ".md" {
			return err
		}
		text, err := os.ReadFile(path)
		if filepath.Ext(path) == ".md" {
			pages[path] = string(text)
		} else {
			code.WriteString(squeeze(regexp.MustCompile(`(?m)^\s*//.*$`).ReplaceAllString(string(text), "")))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for path, text := range pages {
		for _, sample := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(text, -1) {
			if !strings.Contains(code.String(), squeeze(regexp.MustCompile(`(?m)^\s*//.*$`).ReplaceAllString(sample[1], ""))) {
				t.Errorf("%s has a sample that is in no Go file:\n%s", path, sample[1])
			}
		}
	}
}
