//! Finding things: `GET /locks`, `/history` and `/whoami`.

use std::net::IpAddr;

use smol_str::{SmolStr, ToSmolStr};

use super::kind::EMPTY;
use super::params::{Params, wrong};
use super::reply::{Answer, uncached};
use super::request::Request;
use super::table::Operation;
use super::{cursor, view};
use crate::api::{self, Problem};
use crate::query::{Bookmark, EventFilter, Search, Sort};
use crate::rules::{Event, HolderFilter, Id, Millis, millis};

pub async fn locks(request: &Request<'_>) -> Answer {
    let params = request.params(Operation::List)?;
    let limit = request.page_size(&params)?;
    let held_for = params.duration("held_for", &request.state.settings.limits)?;
    let search = Search {
        prefixes: (request.key).prefixes_within(params.text("prefix").unwrap_or_default()),
        is_named: Box::new(contains(&params)),
        holder: holder(&params)?,
        held_for_ms: held_for.map_or(0, millis),
        is_awaited: params.is_on("waiting")?,
        sort: match params.choice("sort")? {
            Some("held") => Sort::Held,
            Some("waiting") => Sort::Waiting,
            _ => Sort::Name,
        },
    };
    let after = match cursor::released_name(&params) {
        Some(name) => Some(Bookmark::after(name)),
        None => cursor::read(&params)?,
    };
    if after
        .as_ref()
        .is_some_and(|after| after.sort != search.sort)
    {
        return Err(wrong("cursor", "is of a page with another `sort`"));
    }
    let found = request.state.reader.search(&search, after, limit).await?;
    let locks = found.locks.iter();
    Ok(uncached(&api::Page {
        locks: locks.map(|(name, state)| view::lock(name, state)).collect(),
        total: found.total,
        next: found.next.as_ref().map(cursor::of),
    }))
}

pub async fn history(request: &Request<'_>) -> Answer {
    let (params, reader) = (request.params(Operation::History)?, &request.state.reader);
    let (names, limit) = (request.names(&params)?, request.page_size(&params)?);
    let (owner, kinds) = (
        params.owner()?.unwrap_or_default(),
        params.choices("event")?,
    );
    let (before, is_named) = (cursor::read(&params)?, contains(&params));
    let (since, until) = (params.moment("since")?, params.moment("until")?);
    let now = match since.or(until) {
        Some(_) => reader.now().await?,
        None => 0,
    };
    let times = since.map_or(0, |it| it.at(now))..=until.map_or(Millis::MAX, |it| it.at(now));
    if times.is_empty() {
        return Err(wrong(
            "since",
            "is later than `until`; a duration counts back from now",
        ));
    }
    let wants = &|event: &Event| {
        times.contains(&event.at)
            && (kinds.as_ref()).is_none_or(|kinds| kinds.contains(&view::kind_of(event).0.as_str()))
            && request.key.covers(event.name.as_str())
            && is_named(event.name.as_str())
    };
    let owner = &owner;
    let page = reader
        .history(
            &EventFilter {
                names,
                owner,
                wants,
            },
            before,
            limit,
        )
        .await?;
    Ok(uncached(&api::History {
        events: page.events.iter().map(view::event).collect(),
        next: page.next.as_ref().map(cursor::of),
    }))
}

pub fn whoami(request: &Request<'_>) -> Answer {
    request.params(Operation::WhoAmI)?;
    let key = request.key;
    Ok(uncached(&api::Identity {
        key: (!key.name.is_empty()).then(|| key.name.to_string()),
        role: key.role.as_str().into(),
        prefixes: Vec::from_iter(key.prefixes.iter().filter(|it| !it.is_empty()).cloned()),
    }))
}

/// In upper case, because the lower case of Σ depends on where it stands.
fn contains(params: &Params) -> impl Fn(&str) -> bool + use<> {
    let wanted = params.text("contains").unwrap_or_default();
    let wanted = wanted.trim().to_uppercase();
    move |name| wanted.is_empty() || name.to_uppercase().contains(&wanted)
}

fn holder(params: &Params) -> Result<HolderFilter, Problem> {
    let text = |name| match params.text(name).map(str::trim) {
        Some("") => Err(wrong(name, EMPTY)),
        text => Ok(text),
    };
    let client = text("client")?.map(|text| match text.parse::<IpAddr>() {
        Ok(address) => Ok(address.to_canonical().to_smolstr()),
        Err(_) => Err(wrong("client", "must be an IP address, without a port")),
    });
    let session = text("session")?
        .map(|text| Id::parse(text).ok_or_else(|| wrong("session", "must be a session's id")));
    Ok(HolderFilter {
        owner: params.owner()?,
        api_key: text("key")?.map(SmolStr::from),
        client: client.transpose()?,
        session: session.transpose()?,
    })
}
