package iam

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
)

const (
	awsTokenLife = 15 * time.Minute // the longest that AWS allows
	emptyBodySum = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
)

// AWS names a user of an ElastiCache cache or a MemoryDB cluster.
type AWS struct {
	CacheName, UserID    string
	Region               string // by default that of the SDK's configuration
	Serverless, MemoryDB bool
}

// Source returns the source of the user's tokens, or what is wrong with the SDK's configuration. It connects to nothing.
func (a AWS) Source() (Source, error) {
	sdk, err := config.LoadDefaultConfig(context.Background(), config.WithRegion(a.Region))
	if err != nil {
		return nil, err
	}
	if sdk.Region == "" {
		return nil, errors.New("no region is known: set --redis-aws-iam-region or AWS_REGION")
	}
	a.Region = sdk.Region
	return a.token, nil
}

// token is a signed request to connect, which is never sent. It lasts no longer than the credentials that signed it.
func (a AWS) token(ctx context.Context) (Token, error) {
	// Loaded anew, as the SDK's cache would give the same credentials until they have expired.
	sdk, err := config.LoadDefaultConfig(ctx, config.WithRegion(a.Region))
	if err != nil {
		return Token{}, err
	}
	credentials, err := sdk.Credentials.Retrieve(ctx)
	if err != nil {
		return Token{}, err
	}
	query := url.Values{"Action": {"connect"}, "User": {a.UserID}, "X-Amz-Expires": {strconv.Itoa(int(awsTokenLife.Seconds()))}}
	if a.Serverless {
		query.Set("ResourceType", "ServerlessCache")
	}
	service := "elasticache"
	if a.MemoryDB {
		service = "memorydb"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+strings.ToLower(a.CacheName)+"/?"+query.Encode(), nil)
	if err != nil {
		return Token{}, err
	}
	now := time.Now()
	signed, _, err := v4.NewSigner().PresignHTTP(ctx, credentials, request, emptyBodySum, service, a.Region, now)
	token := Token{Password: strings.TrimPrefix(signed, "http://"), Expires: now.Add(awsTokenLife)}
	if credentials.CanExpire && credentials.Expires.Before(token.Expires) {
		token.Expires = credentials.Expires
	}
	return token, err
}
