//! A folder behind a server on the loopback address, which speaks as much of S3 as feedline uses.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// The objects in a page of a listing.
const PAGE: usize = 5;

#[derive(Clone, Debug)]
pub(crate) struct Request {
    /// From 0.
    pub(crate) number: usize,
    /// The path and the query.
    pub(crate) target: String,
    pub(crate) headers: String,
    pub(crate) bytes_sent: usize,
}

pub(crate) enum Fault {
    None,
    /// With a body that quotes the request, as S3's does.
    Status(u16),
    /// With these headers, and no body.
    Refusal(u16, String),
    HangUp,
    Chunked,
    /// At most this many bytes of the range.
    Short(u64),
    Cut,
    StallBefore,
    StallWithin,
    IgnoreRange,
    Redirect(String),
    /// A reply of 200 with this body.
    Body(String),
    /// A reply of 200 with these headers and this body.
    Page(String, String),
    /// Headers in place of the usual ETag and time, which only the stores' clients are sent.
    Header(String),
}

type Faults = dyn Fn(&Request) -> Fault + Send + Sync;

pub(crate) struct Server {
    pub(crate) address: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub(crate) fn new(folder: impl AsRef<Path>) -> Self {
        Self::faulty(folder, |_| Fault::None)
    }

    pub(crate) fn faulty(
        folder: impl AsRef<Path>,
        faults: impl Fn(&Request) -> Fault + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let site = Site {
            root: folder.as_ref().into(),
            faults: Arc::new(faults),
            requests: Arc::default(),
        };
        let requests = Arc::clone(&site.requests);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let site = site.clone();
                std::thread::spawn(move || site.serve(&stream));
            }
        });
        Self { address, requests }
    }

    /// The requests since the last call.
    pub(crate) fn take(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    /// The variables that point each store's client here, with keys, so that none looks for any.
    pub(crate) fn variables(&self) -> String {
        let address = &self.address;
        format!(
            "AWS_ENDPOINT_URL={address} AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=hush-key \
             AWS_SESSION_TOKEN=hush-token GOOGLE_BASE_URL={address} GOOGLE_BEARER_TOKEN=hush-token \
             AZURE_STORAGE_ENDPOINT={address} AZURE_STORAGE_ACCOUNT_NAME=test \
             AZURE_STORAGE_SAS_TOKEN=sig=hush-token"
        )
    }
}

#[derive(Clone)]
struct Site {
    root: PathBuf,
    faults: Arc<Faults>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Site {
    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream);
        loop {
            let mut headers = String::new();
            while reader.read_line(&mut headers)? > 2 {}
            let Some(target) = headers.split(' ').nth(1).map(String::from) else { return Ok(()) };
            let header = |name| headers.lines().find_map(|line| line.strip_prefix(name));
            let mut upload =
                vec![0; header("content-length: ").map_or(0, |it| it.parse().unwrap())];
            reader.read_exact(&mut upload)?;

            let request = {
                let mut all = self.requests.lock().unwrap();
                let number = all.len();
                all.push_mut(Request { number, target, headers: headers.clone(), bytes_sent: 0 })
                    .clone()
            };
            let fault = (self.faults)(&request);
            let range = header("range: bytes=").filter(|_| !matches!(fault, Fault::IgnoreRange));
            let (status, mut extra, body) = match fault {
                Fault::Status(status) => {
                    (status, String::new(), format!("<Code>Refused</Code>{headers}").into())
                }
                Fault::Redirect(ref to) => (302, format!("Location: {to}\r\n"), Vec::new()),
                Fault::Body(ref body) => (200, String::new(), body.clone().into()),
                Fault::Page(ref lines, ref body) => {
                    (200, format!("{lines}\r\n"), body.clone().into())
                }
                Fault::Refusal(status, ref lines) => (status, format!("{lines}\r\n"), Vec::new()),
                Fault::Short(bytes) => self.reply(&request, range, upload, bytes),
                _ => self.reply(&request, range, upload, u64::MAX),
            };
            if let Some(noted) = self.requests.lock().unwrap().get_mut(request.number) {
                noted.bytes_sent = body.len();
            }
            if let Fault::Header(lines) = &fault {
                extra += &format!("{lines}\r\n");
            } else if header("authorization: Basic").is_none() && !self.is_web(&request) {
                extra += "ETag: \"1\"\r\nLast-Modified: Mon, 01 Jan 2024 00:00:00 GMT\r\n";
            }
            let (framing, body) = match fault {
                Fault::Chunked if !body.is_empty() => {
                    let start = format!("{:x}\r\n", body.len()).into_bytes();
                    (
                        "Transfer-Encoding: chunked".into(),
                        [&start, &body, &b"\r\n0\r\n\r\n"[..]].concat(),
                    )
                }
                _ => (format!("Content-Length: {}", body.len()), body),
            };
            let head = format!("HTTP/1.1 {status} X\r\n{framing}\r\n{extra}\r\n");
            let whole = [head.as_bytes(), &body].concat();
            let sent = match fault {
                Fault::HangUp | Fault::StallBefore => 0,
                Fault::Cut | Fault::StallWithin => head.len() + body.len() / 2,
                _ => whole.len(),
            };
            stream.write_all(&whole[..sent])?;
            if matches!(fault, Fault::StallBefore | Fault::StallWithin) {
                std::thread::sleep(Duration::from_secs(600));
            }
            if sent < whole.len() {
                return Ok(());
            }
        }
    }

    fn is_web(&self, request: &Request) -> bool {
        !request.headers.contains("authorization: ") && !request.headers.contains("x-ms-version")
    }

    fn reply(
        &self,
        request: &Request,
        range: Option<&str>,
        upload: Vec<u8>,
        max_bytes: u64,
    ) -> (u16, String, Vec<u8>) {
        let target = percent_encoding::percent_decode_str(&request.target).decode_utf8().unwrap();
        let (name, query) = target.split_once('?').unwrap_or((&target, ""));
        let path = self.root.join(&name[1..]);
        if query.contains("list-type=2") {
            return (200, String::new(), listing(&path, query).into());
        }
        if request.headers.starts_with("PUT") {
            fs::write(path, upload).unwrap();
            return (200, String::new(), Vec::new());
        }
        let Ok(size) = path.metadata().map(|it| it.len()) else {
            return (404, String::new(), Vec::new());
        };
        let Some((first, last)) = range.and_then(|range| range.split_once('-')) else {
            return (200, String::new(), fs::read(path).unwrap());
        };
        let (start, end) =
            (first.parse::<u64>().unwrap(), size.min(last.parse::<u64>().unwrap() + 1));
        if start >= size {
            return (416, String::new(), Vec::new());
        }
        let end = end.min(start.saturating_add(max_bytes));
        let mut body = vec![0; (end - start) as usize];
        feedline::file::read_at(&fs::File::open(&path).unwrap(), &path, start, &mut body).unwrap();
        (206, format!("Content-Range: bytes {start}-{}/{size}\r\n", end - 1), body)
    }
}

fn listing(bucket: &Path, query: &str) -> String {
    let value = |name| query.split('&').find_map(|pair| pair.strip_prefix(name)).unwrap_or("");
    let files = walkdir::WalkDir::new(bucket).sort_by_file_name().into_iter().flatten();
    let object = |file: walkdir::DirEntry| {
        let key = file.path().strip_prefix(bucket).ok()?.to_str()?;
        let (size, time) = (file.metadata().ok()?.len(), "2024-01-01T00:00:00Z");
        (file.file_type().is_file() && key.starts_with(value("prefix="))).then(|| {
            format!("<Contents><Key>{key}</Key><Size>{size}</Size><LastModified>{time}</LastModified></Contents>")
        })
    };
    let first = value("continuation-token=").parse().unwrap_or(0);
    let rest: Vec<String> = files.filter_map(object).skip(first).collect();
    let more = match rest.len() > PAGE {
        true => format!("<NextContinuationToken>{}</NextContinuationToken>", first + PAGE),
        false => String::new(),
    };
    format!("<ListBucketResult>{}{more}</ListBucketResult>", rest[..rest.len().min(PAGE)].concat())
}
