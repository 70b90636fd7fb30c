//! Fetches nats-server once, without root, and checks it before it is ever run.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::process::Command;

use super::Error;
use super::locate::usable;

pub const RELEASE: &str = "2.15.1";
const RELEASES: &str = "https://github.com/nats-io/nats-server/releases/download";
/// The first Debian suite whose nats-server is recent enough.
const DEBIAN_SUITE: &str = "forky";
const PATIENCE: Duration = Duration::from_secs(600);

type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

pub async fn fetch(to: &Path) -> Result<(), Error> {
    let cache = to.parent().unwrap_or(to);
    let in_cache = |source| Error::Folder { folder: cache.into(), source };
    fs::create_dir_all(cache).map_err(in_cache)?;
    let lock = fs::File::create(cache.join("fetch.lock")).map_err(in_cache)?;
    let _lock = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await;
    if to.is_file() {
        return Ok(());
    }

    tracing::info!("fetching nats-server into {}; this happens once", cache.display());
    let scratch = tempfile::tempdir_in(cache).map_err(in_cache)?;
    let is_debian =
        fs::read_to_string("/etc/os-release").is_ok_and(|text| text.lines().any(|line| line == "ID=debian"));
    let fetched = async {
        if is_debian {
            from_debian(scratch.path()).await
        } else {
            from_release(RELEASES, scratch.path()).await
        }
    };
    let program = tokio::time::timeout(PATIENCE, fetched).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
    let program = usable(&program.map_err(|error| Error::Fetch(error.to_string()))?).await?;
    fs::File::open(&program)
        .and_then(|file| file.sync_all())
        .and_then(|()| fs::rename(program, to))
        .map_err(in_cache)
}

/// Apt checks the archive's signature with the system's keys. With lists of its own it changes nothing else.
async fn from_debian(scratch: &Path) -> Outcome<PathBuf> {
    fs::create_dir_all(scratch.join("lists/partial"))?;
    fs::create_dir_all(scratch.join("cache/archives/partial"))?;
    let apt = |options: &[(&str, &str)]| {
        let mut apt = Command::new("apt-get");
        for (option, name) in [("Dir::State::Lists", "lists"), ("Dir::Cache", "cache")].iter().chain(options)
        {
            apt.arg("-o").arg(format!("{option}={}", scratch.join(name).display()));
        }
        apt
    };
    let mirrors =
        run(apt(&[]).args(["indextargets", "--no-release-info", "--format", "$(REPO_URI)"]), scratch).await?;
    let mut mirrors = mirrors.lines().filter(|mirror| !mirror.contains("security"));
    // A machine may list other vendors' repositories ahead of Debian's.
    let mirror = mirrors
        .clone()
        .find(|mirror| mirror.trim_end_matches('/').ends_with("/debian") && mirror.contains("debian.org"));
    let mirror = mirror.or_else(|| mirrors.next()).ok_or("apt knows no Debian mirror")?;
    fs::write(scratch.join("sources.list"), format!("deb {mirror} {DEBIAN_SUITE} main\n"))?;

    let own_sources = [("Dir::Etc::SourceList", "sources.list"), ("Dir::Etc::SourceParts", "none")];
    run(apt(&own_sources).args(["update", "--error-on=any"]), scratch).await?;
    run(apt(&own_sources).args(["download", "nats-server"]), scratch).await?;
    let mut files = fs::read_dir(scratch)?.flatten().map(|entry| entry.path());
    let package = files
        .find(|path| path.extension().is_some_and(|end| end == "deb"))
        .ok_or("apt fetched no package")?;
    run(Command::new("dpkg-deb").arg("--extract").arg(package).arg("package"), scratch).await?;
    Ok(scratch.join("package/usr/sbin/nats-server"))
}

fn release_name() -> String {
    let system = std::env::consts::OS.replace("macos", "darwin");
    let processor = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    format!("nats-server-v{RELEASE}-{system}-{processor}")
}

async fn from_release(releases: &str, scratch: &Path) -> Outcome<PathBuf> {
    // This fails only if a provider is installed already, which serves as well.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far lighter to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder().build()?;
    let get = async |file: &str| {
        client.get(format!("{releases}/v{RELEASE}/{file}")).send().await?.error_for_status()?.bytes().await
    };
    let (name, file) = (release_name(), format!("{}.tar.gz", release_name()));
    let (sums, archive) = (get("SHA256SUMS").await?, get(&file).await?);
    let sum = sha256(&archive);
    if !String::from_utf8_lossy(&sums).lines().any(|line| line.split_whitespace().eq([&sum, &file])) {
        return Err(format!("{file} does not have the checksum that its release lists").into());
    }
    fs::write(scratch.join(&file), archive)?;
    run(Command::new("tar").args(["-xzf", &file]), scratch).await?;
    Ok(scratch.join(name).join("nats-server"))
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

async fn run(command: &mut Command, folder: &Path) -> Outcome<String> {
    let output = command.current_dir(folder).stdin(Stdio::null()).kill_on_drop(true).output().await?;
    if !output.status.success() {
        let program = command.as_std().get_program().display();
        return Err(format!("{program} said: {}", String::from_utf8_lossy(&output.stderr).trim()).into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;

    /// Serves an archive of a stand-in program, and a list that has `listed(its checksum)` for it.
    async fn fetch_from_mock(listed: fn(String) -> String, scratch: &Path) -> Outcome<PathBuf> {
        let (source, name) = (tempfile::tempdir()?, release_name());
        fs::create_dir(source.path().join(&name))?;
        fs::write(source.path().join(&name).join("nats-server"), "the program")?;
        run(Command::new("tar").args(["-czf", "archive", &name]), source.path()).await?;
        let archive = fs::read(source.path().join("archive"))?;
        let sum = sha256(&archive);
        let sums = format!("{sum}  another.tar.gz\n{}  {name}.tar.gz\n", listed(sum.clone()));

        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let releases = format!("http://{}", listener.local_addr()?);
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (mut socket, mut request) = (BufReader::new(socket), String::new());
                while socket.read_line(&mut request).await.unwrap() > "\r\n".len() {}
                let body = if request.contains("/SHA256SUMS ") { sums.as_bytes() } else { &archive };
                let head =
                    format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
                socket.write_all(&[head.as_bytes(), body].concat()).await.unwrap();
            }
        });
        from_release(&releases, scratch).await
    }

    #[tokio::test]
    async fn a_release_with_its_listed_checksum_is_unpacked() {
        let scratch = tempfile::tempdir().unwrap();
        let program = fetch_from_mock(|right| right, scratch.path()).await.unwrap();
        assert_eq!(fs::read_to_string(program).unwrap(), "the program");
    }

    #[tokio::test]
    async fn a_release_with_another_checksum_never_reaches_the_disk() {
        let scratch = tempfile::tempdir().unwrap();
        let error = fetch_from_mock(|_| sha256(b"something else"), scratch.path()).await.unwrap_err();
        assert!(error.to_string().contains("does not have the checksum"), "{error}");
        assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
    }
}
