package ray

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/lakegraft/graft/internal/base/fault"
)

// usualToken finds the token as Ray's own tools do. It is empty if there is none.
func usualToken() (string, error) {
	switch mode := os.Getenv("RAY_AUTH_MODE"); strings.ToLower(mode) {
	case "disabled":
		return "", nil
	case "", "token":
	default:
		return "", fault.Input("RAY_AUTH_MODE is token or disabled, not %q", mode)
	}
	if token := os.Getenv("RAY_AUTH_TOKEN"); token != "" {
		return token, nil
	}
	path := os.Getenv("RAY_AUTH_TOKEN_PATH")
	named := path != ""
	if !named {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", nil //nolint:nilerr // without a home there is no such file, and the cluster may want no token
		}
		path = filepath.Join(home, ".ray", "auth_token")
	}
	token, err := os.ReadFile(path)
	if err != nil && (named || !errors.Is(err, fs.ErrNotExist)) {
		return "", fault.Input("cannot read Ray's token: %w; set RAY_AUTH_TOKEN", err)
	}
	return string(token), nil
}

// tokenError explains the answers 401 and 403. Ray gives 401 if it wants a token and gets
// none, and also if it wants none and gets one.
func (a *api) tokenError(response *http.Response) error {
	const where = "in ~/.ray/auth_token or RAY_AUTH_TOKEN"
	switch {
	case a.token == "":
		return fault.Input("Ray at %s wants a token (%s); put that of \"ray get-auth-token\" %s, and leave RAY_AUTH_MODE unset", a.base.Host, response.Status, where)
	case response.StatusCode == http.StatusUnauthorized:
		return fault.Input("Ray at %s takes no token (%s); if its authentication is off, set RAY_AUTH_MODE=disabled", a.base.Host, response.Status)
	}
	return fault.Input("Ray at %s refuses the token (%s); put that of \"ray get-auth-token\" %s", a.base.Host, response.Status, where)
}
