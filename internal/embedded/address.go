package embedded

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
)

const loopback = "127.0.0.1"

// Ports are drawn from below the range that systems give to outgoing connections,
// one of which could otherwise take the port while the server is down.
const firstPort, portCount = 20000, 10000

func loopbackAddress(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

func portIsFree(port int) bool {
	listener, err := net.Listen("tcp", loopbackAddress(port))
	return err == nil && listener.Close() == nil
}

// readNumber reads a file that holds one number.
func (f folder) readNumber(name string) (int, error) {
	text, err := os.ReadFile(f.path(name))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}

// choosePort returns the stored port if it is free, or else stores another.
func (f folder) choosePort() (int, error) {
	if port, err := f.readNumber(portFile); err == nil && portIsFree(port) {
		return port, nil
	}
	for range 100 {
		if port := firstPort + rand.IntN(portCount); portIsFree(port) {
			return port, f.write(portFile, strconv.Itoa(port))
		}
	}
	return 0, errors.New("found no free port on " + loopback)
}

// url returns the URL of the server that was started last, with its password.
func (f folder) url() (string, error) {
	port, err := f.readNumber(portFile)
	if err != nil {
		return "", err
	}
	password, err := os.ReadFile(f.path(passwordFile))
	if err != nil {
		return "", fmt.Errorf("%w; restore that file, or set WINDROW_HOME to another folder", err)
	}
	u := url.URL{
		Scheme:   "postgres",
		User:     url.UserPassword(superuser, strings.TrimSpace(string(password))),
		Host:     loopbackAddress(port),
		Path:     "/postgres",
		RawQuery: "sslmode=disable",
	}
	return u.String(), nil
}
