package flow

import "regexp"

var (
	passwordInURL     = regexp.MustCompile(`(://[^:/@\s]*):\S*@`)
	passwordInSetting = regexp.MustCompile(`(?i)(password\s*=\s*)('(\\.|[^'])*'|[^\s&"]+)`)
)

// Redact masks the passwords in a message. A job's own errors may quote a connection string.
func Redact(message string) string {
	return passwordInSetting.ReplaceAllString(passwordInURL.ReplaceAllString(message, "${1}:xxxxx@"), "${1}xxxxx")
}
