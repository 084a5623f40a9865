package lint

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// root is the module's folder.
const root = "../.."

// isError says whether an assignment sets nothing but an error.
func isError(assignment *ast.AssignStmt) bool {
	return !slices.ContainsFunc(assignment.Lhs, func(target ast.Expr) bool {
		name := strings.ToLower(types.ExprString(target))
		return name != "_" && !strings.HasSuffix(name, "err")
	})
}

// brokenRule returns the rule that a node of a file breaks, or "".
func brokenRule(path string, node ast.Node) string {
	var head ast.Stmt
	switch node := node.(type) {
	case *ast.IfStmt:
		head = node.Init
	case *ast.SwitchStmt:
		head = node.Init
	case *ast.SelectorExpr:
		if types.ExprString(node) == "context.WithValue" && !strings.HasSuffix(path, "test.go") {
			return "pass a setting in, instead of carrying it in the context"
		}
	}
	if assignment, ok := head.(*ast.AssignStmt); head == nil || ok && (assignment.Tok == token.DEFINE || isError(assignment)) {
		return ""
	}
	return "give the statement in the head a line of its own"
}

func TestStatementRules(t *testing.T) {
	positions := token.NewFileSet()
	checked := 0
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		file, err := parser.ParseFile(positions, path, nil, parser.ParseComments)
		if err != nil || ast.IsGenerated(file) {
			return err
		}
		checked++
		for node := range ast.Preorder(file) {
			if rule := brokenRule(path, node); rule != "" {
				t.Errorf("%s: %s", positions.Position(node.Pos()), rule)
			}
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Errorf("%d files were checked: %v", checked, err)
	}
}
