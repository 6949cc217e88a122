package tablefile

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"envoy-rls/internal/limits"
	"envoy-rls/internal/limits/secret"
	"envoy-rls/internal/limits/table"
)

// The errors here complete a sentence about the cell, and hold none of its text.

var (
	rounded         = regexp.MustCompile(`^\d([.,]\d+)?E\+\d+$`)
	likeAnAddress   = regexp.MustCompile(`^\d+\.\d+\.\d+\.[\d*]+\s*([-/:].*)?$|^[\da-fA-F:]*::[\da-fA-F:]*/.*$`)
	scientific      = regexp.MustCompile(`^\d(?:[.,](\d+))?[Ee]\+?\d{1,2}$`)
	formulaError    = regexp.MustCompile(`^#(N/A|(REF|VALUE|NUM|NULL|DIV/0|SPILL|ERROR)!|NAME\?)$`)
	groupedInThrees = regexp.MustCompile(`^([1-9]\d{0,2}(?:(?:,\d{3})+|(?:\.\d{3})+|(?:[ '’_\x{a0}\x{202f}]\d{3})+)|[1-9]\d*|0)([.,]00?)?$`)
)

var (
	errNoAmount      = errors.New(`is no amount: want a whole number such as 5000000, or "unlimited"`)
	errRepeatsHeader = errors.New("repeats the header; if files were joined, keep only the first one's")
)

// checkCell finds text that no row can hold, or that is no one's data.
func checkCell(text string) error {
	switch {
	case strings.HasPrefix(text, "#") && formulaError.MatchString(text):
		return errors.New("is the error of a spreadsheet's formula")
	case strings.HasPrefix(text, "```"):
		return errors.New("is a Markdown code fence; remove that line")
	}
	return table.CheckText(text)
}

// matchesAddresses reports whether a row's value could be found for some address.
func matchesAddresses(value string) bool {
	_, isRange := table.ParseRange(value)
	_, isDigest := secret.ParseRow(value)
	return isRange || isDigest
}

func addressWithRemark(text string) bool {
	end := strings.IndexAny(text, "#;\t")
	return end > 0 && matchesAddresses(trim(text[:end]))
}

// ParseValue returns a value as a row holds it and, if it is unlikely to be meant, why.
func ParseValue(text string) (value, doubt string, err error) {
	value, why, err := parseValue(text)
	return value, why.full, err
}

func parseValue(text string) (value string, doubt message, err error) {
	if addressWithRemark(text) {
		return "", message{}, errors.New("is an address with a remark, so no address would match it; for a published list, give --list")
	}
	if err := checkCell(text); err != nil {
		return "", message{}, err
	}
	if strings.Contains(text, "E+") && rounded.MatchString(text) {
		return "", message{}, errors.New("is a number that a spreadsheet has rounded; format the column as text, and export it again")
	}
	if !strings.ContainsAny(text, ".:") {
		return text, message{}, nil
	}
	if _, isRange := table.ParseRange(text); !isRange && likeAnAddress.MatchString(text) {
		doubt = messagef("%.80q is no address or range such as 10.0.0.0/8, so it is compared as text", text)
	} else if prefix, err := netip.ParsePrefix(text); err == nil && prefix != prefix.Masked() {
		doubt = message{
			full:     fmt.Sprintf("%s means all of %s", prefix, prefix.Masked()),
			redacted: "the value means all of a range, though its address is not the first of that range",
		}
	}
	return table.Canonical(text), doubt, nil
}

// ParseAmount reads "unlimited", or a whole number whose digits may be grouped in threes.
func ParseAmount(text string) (uint64, error) { return parseAmount(text, false) }

// parseAmount takes a lone "," or "." before three digits for a thousands separator only where that is the custom: files
// with semicolons come from places that write a decimal comma.
func parseAmount(text string, decimalComma bool) (uint64, error) {
	if strings.EqualFold(text, "unlimited") {
		return table.Unlimited, nil
	}
	digits, err := digitsOf(text, decimalComma)
	if err != nil {
		return 0, err
	}
	amount, err := strconv.ParseUint(digits, 10, 64)
	if err != nil || amount > limits.MaxAmount {
		return 0, fmt.Errorf(`is more than %d; write that, or "unlimited"`, limits.MaxAmount)
	}
	return amount, nil
}

func digitsOf(text string, decimalComma bool) (string, error) {
	if text != "" && text[0] != '0' && !strings.ContainsFunc(text, notDigit) {
		return text, nil
	}
	if parts := scientific.FindStringSubmatch(text); parts != nil {
		return parseScientific(parts[1], text)
	}
	parts := groupedInThrees.FindStringSubmatch(text)
	if parts == nil {
		return "", errNoAmount
	}
	decimalMark := "."
	if decimalComma {
		decimalMark = ","
	}
	if parts[2] == "" && strings.Count(text, decimalMark) == 1 {
		return "", errors.New("could be a fraction; if it is a whole number, write only its digits")
	}
	return strings.Join(strings.FieldsFunc(parts[1], notDigit), ""), nil
}

func notDigit(r rune) bool { return r < '0' || r > '9' }

// parseScientific takes 5.00E+06 and 1e+06, but not 1.23E+06, where a spreadsheet's format has likely dropped digits.
func parseScientific(fraction, text string) (digits string, err error) {
	number, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	digits = strconv.FormatFloat(number, 'f', -1, 64)
	switch {
	case err != nil, strings.Contains(digits, "."):
		return "", errNoAmount
	case fraction != "" && !strings.HasSuffix(fraction, "0") && len(digits) > 1+len(fraction):
		return "", errors.New("may have been rounded by a spreadsheet; format the column as whole numbers, and export it again")
	}
	return digits, nil
}
