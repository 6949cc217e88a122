package iam

import (
	"context"
	"net/http"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
)

// Google is the [Source] for Memorystore: an access token of the Application Default Credentials.
func Google(ctx context.Context) (Token, error) {
	// Not all of the library's requests heed the context's deadline.
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Timeout: fetchTimeout})
	// Found anew, as one source would give the same token until it has all but expired.
	source, err := google.DefaultTokenSource(ctx, "https://www.googleapis.com/auth/cloud-platform")
	if err != nil {
		return Token{}, err
	}
	token, err := source.Token()
	if err != nil {
		return Token{}, err
	}
	return Token{Password: token.AccessToken, Expires: token.Expiry}, nil
}
