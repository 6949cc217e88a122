package settings

import (
	"cmp"
	"fmt"
	"regexp"
)

func (s *Settings) iamSettings() []setting {
	aws := &s.raw.aws
	return []setting{
		{"redis-aws-iam-auth", "REDIS_AWS_IAM_AUTH", boolean(&s.raw.awsAuth), "Log in to ElastiCache or MemoryDB [with IAM](redis.md#iam)"},
		{"redis-aws-iam-cache-name", "REDIS_AWS_IAM_CACHE_NAME", text(&aws.CacheName, "NAME"), "The name of the replication group, serverless cache or MemoryDB cluster. It is not the host"},
		{"redis-aws-iam-user-id", "REDIS_AWS_IAM_USER_ID", text(&aws.UserID, "ID"), "The user; by default the one in the URL"},
		{"redis-aws-iam-region", "REDIS_AWS_IAM_REGION", text(&aws.Region, "NAME"), "The region; by default the AWS SDK's, as from `AWS_REGION`"},
		{"redis-aws-iam-serverless", "REDIS_AWS_IAM_SERVERLESS", boolean(&aws.Serverless), "The cache is ElastiCache Serverless"},
		{"redis-aws-iam-memorydb", "", boolean(&aws.MemoryDB), "The cache is MemoryDB"},
		{"redis-gcp-iam-auth", "REDIS_GCP_IAM_AUTH", boolean(&s.Redis.Google), "Log in to Memorystore with IAM"},
	}
}

var cacheName = regexp.MustCompile(`^[A-Za-z0-9-]+$`)

// deriveIAM follows deriveRedis.
func (s *Settings) deriveIAM() error {
	if !s.raw.awsAuth {
		for _, row := range s.iamSettings() {
			if name := row.name(); s.given(name) && name != "--redis-aws-iam-auth" && name != "--redis-gcp-iam-auth" {
				s.warn(s.sources[name], "REDIS_AWS_IAM_AUTH is not true")
			}
		}
	}
	aws, google, options := s.sources["--redis-aws-iam-auth"], s.sources["--redis-gcp-iam-auth"], &s.Redis.Options
	hasPassword := cmp.Or(options.Target.Password, options.AuthFile, options.PasswordFile) != ""
	switch {
	case s.raw.awsAuth && s.Redis.Google:
		return fmt.Errorf("%s and %s are both true", aws, google)
	case s.Redis.Google && hasPassword:
		return fmt.Errorf("%s is true, so give Redis no password", google)
	case s.raw.awsAuth && hasPassword:
		return fmt.Errorf("%s is true, so give Redis no password", aws)
	case s.raw.awsAuth:
		return s.deriveAWS(aws)
	default:
		return nil
	}
}

func (s *Settings) deriveAWS(switchName string) error {
	aws, target := s.raw.aws, &s.Redis.Options.Target
	aws.UserID = cmp.Or(aws.UserID, target.Username)
	switch {
	case !cacheName.MatchString(aws.CacheName):
		return fmt.Errorf("%s needs --redis-aws-iam-cache-name or REDIS_AWS_IAM_CACHE_NAME: the cache's name, and not its host", switchName)
	case aws.UserID == "":
		return fmt.Errorf("%s needs --redis-aws-iam-user-id or REDIS_AWS_IAM_USER_ID", switchName)
	case aws.Serverless && aws.MemoryDB:
		return fmt.Errorf("%s and %s are both true", s.sources["--redis-aws-iam-serverless"], s.sources["--redis-aws-iam-memorydb"])
	}
	s.Redis.AWS, target.Username = &aws, aws.UserID
	return nil
}
