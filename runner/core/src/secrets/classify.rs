//! Decides which parts of a named value are secret.

use data_encoding::{BASE64, HEXLOWER_PERMISSIVE};

/// A word of a name marks a secret if it ends with one of these, as `PGPASSWORD` does.
const SECRET_SUFFIXES: &str = "secret secrets token password passwd passphrase credential \
    credentials apikey secretkey accesskey privatekey authorization extraheader";
const SECRET_WORDS: &str = "key keys pass pwd pw auth pat salt pepper cookie bearer sig";
/// A name that ends with one of these describes a secret, as `TOKEN_URL` does.
const METADATA_WORDS: &str = "url uri endpoint host domain port path file dir directory sock name \
    user username email id type mode method provider algorithm issuer audience region header \
    prefix length ttl timeout expiry expiration enabled helper";
/// Before `key`, each of these names a field or a lookup key, as in `SORT_KEY`.
const LOOKUP_WORDS: &str = "sort order group partition range shard foreign unique index lookup row \
    cache routing idempotency";
/// These do too if the value is an identifier. Azure's `PRIMARY_KEY` is a credential.
const AMBIGUOUS_LOOKUP_WORDS: &str = "primary secondary hash storage object";
const ORDINARY_VALUES: &str = "development production staging testing default localhost enabled \
    disabled required optional password secret example changeme postgres undefined";
const TOKEN_PREFIXES: &str = "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- sk- sk_live_ sk_test_ \
    rk_live_ whsec_ xoxb- xoxp- xapp- AKIA ASIA AIza npm_ pypi- hf_ SG. eyJ";
const MIN_TOKEN_BYTES: usize = 20;
const MIN_SECRET_BYTES: usize = 6;

/// Returns the strings to mask for `value`: all of it if `name` marks it as secret, and any
/// credentials inside it. Each is one line, since tools prefix and indent the lines they print.
pub(super) fn extract_secrets(name: &str, value: &str) -> Vec<String> {
    let mut secrets = Vec::new();
    if is_secret_name(name, value) || value.contains("PRIVATE KEY") {
        let lines = value.lines().flat_map(|line| line.split("\\n")).map(str::trim);
        secrets.extend(lines.filter(|line| !line.starts_with("-----")).map(str::to_owned));
        if value.contains("-----") && !value.contains('\n') && !value.contains("\\n") {
            secrets.push(value.to_owned());
        }
    }
    let mut previous_word = "";
    for word in value.split(|c: char| c.is_whitespace() || "\"'".contains(c)) {
        if previous_word.eq_ignore_ascii_case("basic")
            && let Ok(decoded) = BASE64.decode(word.as_bytes())
            && let Some((_, password)) = String::from_utf8_lossy(&decoded).split_once(':')
        {
            secrets.extend([word.to_owned(), password.to_owned()]);
        } else if previous_word.eq_ignore_ascii_case("bearer")
            || (previous_word.ends_with(':') && is_secret_name(previous_word, word))
        {
            secrets.push(word.to_owned());
        }
        previous_word = word;
        if let Some(credential) = find_url_credential(word) {
            secrets.extend([credential.to_owned(), decode_percent_escapes(credential)]);
        }
        // Query strings, connection strings and inline credential helpers.
        let parameters = word.split(['?', '&', ';']).filter_map(|part| part.split_once('='));
        secrets.extend(
            parameters
                .filter(|(name, value)| is_secret_name(name, value))
                .map(|(_, value)| value.to_owned()),
        );
        secrets.extend(
            word.split([',', ':', '=', '@', '/']).filter(|part| is_token(part)).map(Into::into),
        );
    }
    secrets.retain(|secret| !is_ordinary_value(secret));
    secrets
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry.eq_ignore_ascii_case(word))
}

fn is_secret_name(name: &str, value: &str) -> bool {
    let mut snake_case = String::new();
    let mut follows_lowercase = false;
    for character in name.chars() {
        if follows_lowercase && character.is_ascii_uppercase() {
            snake_case.push('_');
        }
        follows_lowercase = character.is_ascii_lowercase();
        snake_case.push(character.to_ascii_lowercase());
    }
    let words: Vec<_> =
        snake_case.split(|c: char| !c.is_ascii_alphabetic()).filter(|w| !w.is_empty()).collect();
    let is_secret_word = |word: &&str| {
        is_listed(SECRET_WORDS, word) || SECRET_SUFFIXES.split(' ').any(|end| word.ends_with(end))
    };
    let is_identifier = value.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    match words.as_slice() {
        [prefix @ .., qualifier, "key" | "keys"]
            if is_listed(LOOKUP_WORDS, qualifier)
                || is_identifier && is_listed(AMBIGUOUS_LOOKUP_WORDS, qualifier) =>
        {
            prefix.iter().any(is_secret_word)
        }
        [] | ["pwd"] | [.., "public" | "publishable", "key"] => false,
        // The URL of a webhook is its credential, and Vault's secret ID is a password.
        [.., "webhook"] | [.., "webhook", "url"] | [.., "secret", "id"] => true,
        [.., last] => !is_listed(METADATA_WORDS, last) && words.iter().any(is_secret_word),
    }
}

/// Returns whether masking `value` would hide ordinary output.
fn is_ordinary_value(value: &str) -> bool {
    let is_variable_reference = value.strip_prefix('$').is_some_and(|name| {
        (name.starts_with('{') && name.ends_with('}'))
            || name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    });
    value.len() < MIN_SECRET_BYTES || is_listed(ORDINARY_VALUES, value) || is_variable_reference
}

fn is_token(word: &str) -> bool {
    word.len() >= MIN_TOKEN_BYTES && TOKEN_PREFIXES.split(' ').any(|start| word.starts_with(start))
}

/// Returns the password of `url`, or a user name that is long enough to be a token.
fn find_url_credential(url: &str) -> Option<&str> {
    let Some((_, authority)) = url.split_once("://") else { return find_bare_password(url) };
    let (user_info, _) = authority.rsplit_once('@')?;
    let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
    // In `https://host:8080/@scope`, the `@` belongs to the path.
    let has_port = password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
    match password {
        _ if user.contains('/') || has_port => None,
        "" | "x-oauth-basic" => Some(user).filter(|user| user.len() >= MIN_TOKEN_BYTES),
        _ => Some(password),
    }
}

/// Returns the password of `user:password@host`, as in a proxy setting or a MySQL DSN.
fn find_bare_password(word: &str) -> Option<&str> {
    let (user_info, host) = word.rsplit_once('@')?;
    let (user, password) = user_info.split_once(':')?;
    let is_other_syntax =
        is_listed("mailto sip xmpp npm", user) || user.contains('/') || host.starts_with("sha256:");
    (!is_other_syntax).then_some(password)
}

fn decode_percent_escapes(text: &str) -> String {
    let mut decoded = Vec::new();
    let mut rest = text.as_bytes();
    while let Some(&byte) = rest.split_off_first() {
        let digits = rest.get(..2).filter(|_| byte == b'%');
        match digits.and_then(|digits| HEXLOWER_PERMISSIVE.decode(digits).ok()) {
            Some(bytes) => {
                decoded.extend(bytes);
                rest = &rest[2..];
            }
            None => decoded.push(byte),
        }
    }
    String::from_utf8_lossy(&decoded).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extract_secrets_finds_value_marked_by_name_or_format() {
        for (name, value, expected) in [
            ("PGPASSWORD", "hunter2", "hunter2"),
            ("stripeApiKey2", "canary", "canary"),
            ("proxy", "user:canary1@host:3128", "canary1"),
            ("PRIMARY_KEY", "Zm9vYmFy12==", "Zm9vYmFy12=="),
            ("DATABASE_URL", "postgres://app:can%40ary@db/app", "can@ary"),
            ("DATABASE_URL", "postgres://app:can/a@ry@db/app", "can/a@ry"),
            ("url", "https://0123456789abcdefghij@host/repo", "0123456789abcdefghij"),
            ("DSN", "Server=db;Password=canary1;Port=1", "canary1"),
            ("extraheader", "AUTHORIZATION: basic dXNlcjpjYW5hcnkx", "canary1"),
            ("BOT", "ghp_canarycanarycanary", "ghp_canarycanarycanary"),
            ("PEM", "-----BEGIN PRIVATE KEY-----\ncanary1\n-----END PRIVATE KEY-----", "canary1"),
        ] {
            let secrets = extract_secrets(name, value);
            assert!(secrets.iter().any(|secret| secret == expected), "{name}: {secrets:?}");
        }
    }

    #[test]
    fn extract_secrets_ignores_ordinary_values() {
        for (name, value) in [
            ("NODE_ENV", "development"),
            ("SECRET_KEY", "development"),
            ("AUTHOR", "somebody"),
            ("USE_AUTH", "false"),
            ("MAX_TOKENS", "1000000"),
            ("TOKEN_URL", "https://host:8080/@scope/token"),
            ("SORT_KEY", "created_at"),
            ("TABLE_PRIMARY_KEY", "account_id"),
            ("CONTACT", "mailto:somebody@example.invalid"),
            ("IMAGE", "node:bookworm@sha256:0123"),
            ("PWD", "/home/somebody"),
            ("API_KEY", "${OTHER_KEY}"),
            ("url", "ssh://git@host/repo"),
        ] {
            assert_eq!(extract_secrets(name, value), [""; 0], "{name}");
        }
    }
}
