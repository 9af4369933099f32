package sample

const (
	label = "LowCardinality(String)"
	words = "shoes,laptop,coffee,camera,garden,bicycle,headphones,jacket,recipe,hotel,guitar,lamp,tent,watch,puzzle," +
		"kettle,backpack,monitor,sofa,telescope,kayak,notebook,blender,scarf,drone,pillow,helmet,printer,candle,skates"
	adjectives = "best,cheap,new,used,red,wireless,small,vintage,waterproof,organic,quiet,folding,handmade,large,portable"
)

// helpers are the values that several columns share.
var helpers = []string{
	"intDiv(number, 8) AS session",
	"number % 8 AS step",
	perSession("visitor").skewed(1_000_000, 2) + " AS visitor",
	perVisitor("place").skewed(16, 2) + " AS place",
	perVisitor("device").skewed(8, 2) + " AS device",
	perSession("channel").skewed(6, 2) + " AS channel",
	perEvent("page").skewed(20_000, 4) + " AS page",
	per("page", "section").among("products,blog,search,category,help,account,cart,offers") + " AS section",
	per("page", "topic").among(words) + " AS topic",
	perEvent("kind").below(1000) + " AS kind",
	"channel IN (2, 3) AS paid",
	// The sum of two even draws peaks in the afternoon.
	"1768435200 + " + perSession("day").below(30) + " * 86400 + (10800 + " + perSession("morning").below(43200) + " + " +
		perSession("evening").below(43200) + ") % 86400 + step * (5 + " + perSession("pace").skewed(180, 2) + ") AS moment",
}

var columns = []struct{ name, kind, value string }{
	{"event_id", "UInt64", "number"},
	{"event_time", "DateTime('UTC')", "toDateTime(moment, 'UTC')"},
	{"event_date", "Date", "toDate(event_time)"},
	{"site_id", "UInt32", "1 + " + perVisitor("site").skewed(500, 4)},
	{"visitor_id", "UInt64", string(perVisitor("id"))},
	{"session_id", "UInt64", string(perSession("id"))},
	{"user_id", "Nullable(UInt32)", "if(" + perVisitor("account").percent(30) + ", 100000 + visitor, NULL)"},
	{"is_new_visitor", "Bool", perSession("new").percent(25)},
	{"is_bot", "Bool", perVisitor("bot").percent(2)},
	{"event_type", label, "multiIf(step = 0 OR kind < 520, 'page_view', kind < 700, 'click', kind < 760, 'search', " +
		"kind < 900, if(paid, 'ad_impression', 'scroll'), kind < 930, if(paid, 'ad_click', 'video_play'), " +
		"kind < 975, 'add_to_cart', kind < 985, 'sign_up', 'purchase')"},

	{"domain", label, "concat('site', toString(site_id), '.example')"},
	{"path", "String", "concat('/', section, '/', topic, '-', toString(page))"},
	{"url", "String", "concat('https://', domain, path, if(paid AND step = 0, concat('?utm_campaign=', utm_campaign), ''))"},
	{"title", "String", "concat(initcap(" + per("page", "title").among(adjectives) +
		"), ' ', topic, ' ', toString(page), ' | ', initcap(section))"},
	{"referrer_domain", label, "if(channel = 1, '', " + perSession("referrer").among(
		"search.example,social.example,video.example,news.example,mail.example,forum.example,maps.example,deals.example") + ")"},
	{"referrer", "String", "if(channel = 1, '', concat('https://', referrer_domain, '/r/', toString(" +
		perSession("link").skewed(50_000, 4) + ")))"},
	{"search_phrase", "String", "if(event_type = 'search', concat(" + perEvent("adjective").among(adjectives) + ", ' ', " +
		perEvent("noun").among(words) + ", if(" + perEvent("long").percent(40) + ", concat(' ', toString(" +
		perEvent("model").skewed(2000, 3) + ")), '')), '')"},
	{"traffic_source", label, nth("organic,direct,paid_search,display,social,email", "channel")},

	{"country", label, nth("US,IN,DE,GB,BR,JP,FR,CA,ES,MX,AU,NL,PL,KR,SE,NG", "place")},
	{"region_id", "UInt16", "place * 100 + " + perVisitor("region").skewed(40, 2)},
	{"city_id", "UInt32", "region_id * 100 + " + perVisitor("city").skewed(60, 3)},
	{"language", label, nth("en,hi,de,en,pt,ja,fr,en,es,es,en,nl,pl,ko,sv,en", "place")},
	{"ip", "IPv4", "toIPv4(toUInt32(167772160 + " + perVisitor("ip").below(1<<24) + "))"},

	{"device_type", label, nth("mobile,desktop,mobile,desktop,tablet,desktop,tablet,tv", "device")},
	{"os", label, nth("Android,Windows,iOS,macOS,iOS,Linux,Android,Android", "device")},
	{"os_version", "UInt8", "18 - " + perVisitor("os").skewed(8, 2)},
	{"browser", label, "if(os IN ('iOS', 'macOS') AND " + perVisitor("safari").percent(75) + ", 'Safari', " +
		perVisitor("browser").among("Chrome,Chrome,Edge,Firefox,Opera") + ")"},
	{"browser_version", "UInt16", "if(browser = 'Safari', os_version, 140 - " + perVisitor("version").skewed(30, 3) + ")"},
	{"screen_width", "UInt16", "[412, 1920, 390, 1512, 820, 2560, 800, 3840][1 + device]"},
	{"screen_height", "UInt16", "[915, 1080, 844, 982, 1180, 1440, 1280, 2160][1 + device]"},
	{"connection_type", label, perSession("connection").among("wifi,4g,5g,ethernet,3g")},

	{"experiment_id", "UInt16", "if(" + perVisitor("enrolled").percent(60) + ", 1 + " + perVisitor("experiment").skewed(40, 2) + ", 0)"},
	{"variant", label, "if(experiment_id = 0, '', " + nth("control,control,a,b", perVisitor("variant").below(4)) + ")"},

	{"campaign_id", "UInt32", "if(paid, 1 + " + perSession("campaign").skewed(2000, 3) + ", 0)"},
	{"advertiser_id", "UInt32", "if(paid, 1 + " + per("campaign_id", "advertiser").skewed(200, 2) + ", 0)"},
	{"creative_id", "UInt32", "if(paid, campaign_id * 10 + " + perEvent("creative").skewed(10, 2) + ", 0)"},
	{"utm_medium", label, nth(",,cpc,banner,post,newsletter", "channel")},
	{"utm_campaign", "String", "if(paid, concat(" + per("campaign_id", "name").among(words) + ", '_', toString(campaign_id)), '')"},
	{"cost", "Decimal(18, 4)", "toDecimal64(multiIf(event_type = 'ad_click', 500 + " + perEvent("bid").skewed(30_000, 3) +
		", event_type = 'ad_impression', 5 + " + perEvent("rate").skewed(120, 2) + ", 0), 4) / 10000"},

	{"product_id", "UInt32", "if(event_type IN ('add_to_cart', 'purchase'), 1 + page, 0)"},
	{"quantity", "UInt8", "if(product_id = 0, 0, 1 + " + perEvent("quantity").skewed(5, 4) + ")"},
	{"revenue", "Decimal(18, 2)", "toDecimal64(if(event_type = 'purchase', quantity * (299 + " + per("page", "price").skewed(50_000, 3) +
		"), 0), 2) / 100"},

	{"http_status", "UInt16", "if(" + perEvent("failed").percent(3) + ", [404, 500, 503][1 + " + perEvent("status").skewed(3, 2) + "], 200)"},
	{"dns_ms", "UInt16", "if(step = 0, " + perEvent("dns").skewed(300, 4) + ", 0)"},
	{"ttfb_ms", "UInt16", "20 + dns_ms + " + perEvent("ttfb").skewed(1500, 4)},
	{"load_ms", "UInt32", "ttfb_ms + 150 + " + perEvent("load").skewed(9000, 5)},
	{"engaged_seconds", "Float32", perEvent("engaged").skewed(6000, 4) + " / 10"},
	{"scroll_percent", "UInt8", perEvent("scroll").skewed(101, 2)},

	{"tags", "Array(LowCardinality(String))", "arrayDistinct(arraySlice([topic, " + per("page", "tag").among(adjectives) + ", " +
		per("page", "flag").among("featured,sale,seasonal,clearance,sponsored") + "], 1, " + per("page", "tags").below(4) + "))"},
	{"properties", "Map(LowCardinality(String), String)",
		"mapFilter((k, v) -> v != '', map('theme', " + perVisitor("theme").among("light,dark") +
			", 'plan', if(user_id IS NULL, '', " + perVisitor("plan").among("free,plus,team") + ")" +
			", 'payment', if(event_type = 'purchase', " + perVisitor("payment").among("card,wallet,invoice") + ", '')))"},
}
