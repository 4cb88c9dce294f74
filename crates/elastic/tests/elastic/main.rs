//! The API over a real engine, without HTTP.

mod documents;
mod languages;
mod refusals;
mod rest_yaml;
mod rig;
mod views;
