//! The API over a real engine, without HTTP.

mod aggregations;
mod documents;
mod hits;
mod languages;
mod refusals;
mod rest_yaml;
mod rig;
mod views;
