package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
)

// verifier checks each request with AWS's own signer, which has the real key.
const verifier = `
import json, re, sys
from botocore import auth, awsrequest, credentials
for line in sys.stdin:
    r = json.loads(line)
    given = r["Header"]["Authorization"][0]
    key_id, service, names, digest = re.match(r".*=(.*?)/.*/(.*)/aws4_request, *SignedHeaders=(.*), *Signature=(.*)", given).groups()
    headers = {name: values[0] for name, values in r["Header"].items() if name.lower() in names.split(";")}
    request = awsrequest.AWSRequest(r["Method"], r["URL"], headers, r["Body"].encode())
    request.context["timestamp"] = headers["X-Amz-Date"]
    signer = (auth.S3SigV4Auth if service == "s3" else auth.SigV4Auth)(credentials.Credentials("", "real/key+1"), service, "eu-1")
    wanted = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    print(key_id == "AKIAREAL", wanted == digest, flush=True)`

const awsClient = `
import os, sys, urllib.request as u
from botocore import auth, awsrequest, session
login = session.Session().get_credentials()
def send(kind, service, method, url, body=None):
    r = awsrequest.AWSRequest(method, url, {"X-Note": "a  b", "Accept-Encoding": "gzip", "Content-Type": "text/plain"}, body)
    kind(login, service, "eu-1").add_auth(r)
    try: print(u.urlopen(u.Request(r.url, body, dict(r.headers), method=method)).read().decode())
    except u.HTTPError as refusal: print(refusal.code)
secure, plain = sys.argv[1:]
send(auth.SigV4Auth, "sts", "POST", secure + "/", b"Action=GetCallerIdentity")
send(auth.SigV4Auth, "bedrock", "GET", secure + "/model/a%3A0//b/?z=1&a=x%20y&a")
send(auth.S3SigV4Auth, "s3", "PUT", secure + "/bucket//a%20b?uploads", b"data")
send(auth.S3SigV4QueryAuth, "s3", "GET", secure + "/presigned")
send(auth.SigV4Auth, "sts", "GET", plain + "/")
login.secret_key = "a guess"
send(auth.SigV4Auth, "sts", "GET", secure + "/")`

func TestAWSRequestsAreSignedAgain(t *testing.T) {
	w := newWorld(t)
	python := program(t, "python3")
	w.env = append(w.env, "AWS_ACCESS_KEY_ID=AKIAREAL", "AWS_SECRET_ACCESS_KEY=real/key+1", "AWS_SESSION_TOKEN=real-session")
	judge := w.start(w.host(python, "-c", verifier))
	var oneAtATime sync.Mutex
	a := w.api(func(reply http.ResponseWriter, r *http.Request) {
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		body, _ := io.ReadAll(r.Body)
		r.Header.Set("Host", r.Host)
		_ = json.NewEncoder(judge.input).Encode(map[string]any{
			"Method": r.Method, "URL": "https://" + r.Host + r.RequestURI, "Header": r.Header, "Body": string(body),
		})
		verdict, _, _ := judge.output.ReadLine()
		fmt.Fprintf(reply, "%s %t", verdict, r.Header.Get("X-Amz-Security-Token") == "real-session")
	})
	flags := a.with(`secrets:
  AWS_ACCESS_KEY_ID: {from_env: AWS_ACCESS_KEY_ID, hosts: [ok.test], exclusive: true}
  AWS_SECRET_ACCESS_KEY: {from_env: AWS_SECRET_ACCESS_KEY, hosts: [ok.test]}
  AWS_SESSION_TOKEN: {from_env: AWS_SESSION_TOKEN, hosts: [ok.test]}`)
	const signed = "True True true\n"
	w.run(flags, python, "-c", awsClient, a.url(""), "http://ok.test:"+a.plain).
		want(0, signed+signed+signed+"403\nFalse False false\nTrue False true\n")
	curl := `curl -s --aws-sigv4 aws:amz:eu-1:sts -u $AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY `
	w.run(flags, "-c", curl+"-d a=b "+a.url("/")).want(0, "True True false")
	contains(t, w.run(flags, "-c", "head -c 65M /dev/zero | "+curl+"-T - "+a.url("/")).stdout, "64 MiB")
	w.run(flags, "-c", curl+"-d a=b "+a.url("/")).want(0, "True True false")
	w.run(flags, "-c", "AWS_ACCESS_KEY_ID=AKIATHEIRS; "+curl+"-f "+a.url("/")).want(22, "").says("another credential")

	w.env = append(w.env, "ID=AKIAREAL", "KEY=real/key+1")
	asInSrt := w.file("../settings.json", `{"network": {"allowedDomains": ["ok.test"]}, "credentials": {
		"envVars": [{"name": "ID", "mode": "mask"}, {"name": "KEY", "mode": "mask"}],
		"awsPairs": [{"accessKeyIdVar": "ID", "secretAccessKeyVar": "KEY"}]}}`)
	w.run(append(a.with("{}"), "-p", asInSrt), "-c", `[ $KEY != real/key+1 ] && `+curl+"-u $ID:$KEY "+a.url("/")).
		want(0, "True True false")
}
