package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
)

// contentPolicy lets a page load and call only this server. With trusted types
// required and no policy allowed, the browser refuses to parse any string as markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func withSafeHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("X-Frame-Options", "DENY")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// authorized passes on only requests that have the token and, if they change
// something, do not come from another site's page.
func (s *server) authorized(next http.Handler) http.Handler {
	want := sha256.Sum256([]byte(s.Token)) // so that not even its length shows in the timing
	sameOrigin := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(token))
		switch {
		case !strings.EqualFold(scheme, "Bearer") || token == "" || subtle.ConstantTimeCompare(got[:], want[:]) != 1:
			w.Header().Set("WWW-Authenticate", `Bearer realm="windrow"`)
			s.fail(w, r, refusal(http.StatusUnauthorized, "the token is missing or wrong",
				"send the header Authorization: Bearer TOKEN, with the server's WINDROW_TOKEN or the token in the link that it printed"))
		case sameOrigin.Check(r) != nil:
			s.fail(w, r, refusal(http.StatusForbidden, "pages of other sites may not change anything here", "use the dashboard, or a client that is not a browser"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}
