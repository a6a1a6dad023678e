BEGIN TRANSACTION;
CREATE TABLE catengine_accounts (
	"key" TEXT NOT NULL, 
	name TEXT NOT NULL, 
	password TEXT NOT NULL, 
	created TEXT NOT NULL, 
	admin BOOLEAN NOT NULL, exports BOOLEAN DEFAULT 0 NOT NULL, must_change BOOLEAN DEFAULT 0 NOT NULL, teams JSON, subject TEXT, totp TEXT, recovery TEXT, lent_code TEXT, lent_until TEXT, totp_step BIGINT DEFAULT '0' NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "catengine_accounts" VALUES('generated_administrator','generated administrator','$argon2id$v=19$m=65536,t=3,p=4$9gupMu/VGZryERdxchLVhA$mLW7LqIX/dwvjk9DCg/E3rxcbgfRmIAFgcvYrRt5wjk','2031-03-03T09:00:00.000Z',1,1,0,NULL,NULL,NULL,NULL,NULL,NULL,0);
INSERT INTO "catengine_accounts" VALUES('generated_nurse','generated nurse','$argon2id$v=19$m=65536,t=3,p=4$zndqYZtqsGcJeW5GYcBhVg$wIKtZ4mu37lxxLm4+CR5pc7ADNwOtq6z0Hy/CACb9YI','2031-03-03T09:00:00.000Z',0,0,0,'["north"]',NULL,'X5EMWAUYSL5WG73QMAUNA4ME3PKMHIFM','5e659d4df9818ac2e769196960ee5be4af1b2fbaf63a59ee30485990dbc76e63 c2427031c40a5a7dba67648c912362792900a5ca4fd052b8338275109755a3f7 3be4ba9439a1d7f15578f327eef6a8a20b5ef7427e92aab7d08ec8a537e75970 194baa2c40bc5591243d6705ef3079150be4367b56328680e5a8df16abe0bd3a 57f92020018ac26f5d43ba56cfa38b30e60b3b0391046b2ee25197936b1cad0b 1d285cdb381d9b6d3a07fc514d7c1fdce71401c0e433f5cb233ebf70961ac353 886cad0d84b49ea2477fde9c56c94ccc83d0a8f422bdefa1c9fcd918e0be7249 87d3349dbe6463bf878b21a0b6e83cfc5b6c87d422017ae3c7e0b777fb676220 dc43b6620df983e04f4d2b8cef5914f36697f5916782d840490175d82c5a3e3b f079542729070f3adf3289451cd1afc7b4b1343f868c7acac9b9c2ebb978a148',NULL,NULL,64343160);
CREATE TABLE catengine_alerts (
	number INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	type TEXT NOT NULL, 
	created TEXT NOT NULL, 
	state TEXT NOT NULL, 
	session TEXT, 
	item TEXT, 
	send_at TEXT, 
	acknowledged TEXT, 
	acknowledged_by TEXT, 
	note TEXT, 
	rounds INTEGER DEFAULT '0' NOT NULL, 
	repeats INTEGER DEFAULT '0' NOT NULL, scheduled TEXT, enrolment TEXT, team TEXT, 
	PRIMARY KEY (number), 
	UNIQUE (id), 
	FOREIGN KEY(session) REFERENCES catengine_sessions (id) ON DELETE CASCADE
);
INSERT INTO "catengine_alerts" VALUES(1,'alert_9b90c0449e74b29538add46d','flag.raised','2031-03-03T09:00:00.000Z','open','47be3ece03b33bd1565aa523e3b5cfc8','phq9','2031-03-03T09:00:00.000Z',NULL,NULL,NULL,0,0,'2031-03-03T09:00:00.000Z',NULL,'north');
INSERT INTO "catengine_alerts" VALUES(2,'alert_49c54385d0900fb7142fbc72','flag.raised','2031-03-03T09:00:00.000Z','open','2106fd94a41db508eaee5233fa494061','phq9','2031-03-03T09:00:00.000Z',NULL,NULL,NULL,0,0,'2031-03-03T09:00:00.000Z',NULL,'south');
CREATE TABLE catengine_attempts (
	number INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	time TEXT NOT NULL, 
	PRIMARY KEY (number)
);
CREATE TABLE catengine_audit (
	number INTEGER NOT NULL, 
	time TEXT NOT NULL, 
	who TEXT NOT NULL, 
	action TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	participant TEXT, address TEXT, 
	PRIMARY KEY (number)
);
INSERT INTO "catengine_audit" VALUES(1,'2031-03-03T09:00:00.000Z','a test','added','the account generated administrator (administrator; all patients; may export)',NULL,NULL);
INSERT INTO "catengine_audit" VALUES(2,'2031-03-03T09:00:00.000Z','generated administrator','signed in','with a password',NULL,'testclient');
INSERT INTO "catengine_audit" VALUES(3,'2031-03-03T09:00:00.000Z','generated administrator','viewed','the worklist',NULL,'testclient');
INSERT INTO "catengine_audit" VALUES(4,'2031-03-03T09:00:00.000Z','generated administrator','checked','a list to invite',NULL,'testclient');
INSERT INTO "catengine_audit" VALUES(5,'2031-03-03T09:00:00.000Z','generated administrator','put','a patient in team north','generated-north','testclient');
INSERT INTO "catengine_audit" VALUES(6,'2031-03-03T09:00:00.000Z','generated administrator','invited','a patient to test mood','generated-north','testclient');
INSERT INTO "catengine_audit" VALUES(7,'2031-03-03T09:00:00.000Z','generated administrator','viewed','1 invitations','generated-north','testclient');
INSERT INTO "catengine_audit" VALUES(8,'2031-03-03T09:00:00.000Z','generated administrator','exported','1 personal links','generated-north','testclient');
INSERT INTO "catengine_audit" VALUES(9,'2031-03-03T09:00:00.000Z','(the API key)','read','the result 47be3ece of test mood','generated-north','testclient');
INSERT INTO "catengine_audit" VALUES(10,'2031-03-03T09:00:00.000Z','generated administrator','checked','a list to invite',NULL,'testclient');
INSERT INTO "catengine_audit" VALUES(11,'2031-03-03T09:00:00.000Z','generated administrator','put','a patient in team south','generated-south','testclient');
INSERT INTO "catengine_audit" VALUES(12,'2031-03-03T09:00:00.000Z','generated administrator','invited','a patient to test mood','generated-south','testclient');
INSERT INTO "catengine_audit" VALUES(13,'2031-03-03T09:00:00.000Z','generated administrator','viewed','1 invitations','generated-south','testclient');
INSERT INTO "catengine_audit" VALUES(14,'2031-03-03T09:00:00.000Z','generated administrator','exported','1 personal links','generated-south','testclient');
INSERT INTO "catengine_audit" VALUES(15,'2031-03-03T09:00:00.000Z','(the API key)','read','the result 2106fd94 of test mood','generated-south','testclient');
INSERT INTO "catengine_audit" VALUES(16,'2031-03-03T09:00:00.000Z','a test','added','the account generated nurse (staff; the patients of north)',NULL,NULL);
INSERT INTO "catengine_audit" VALUES(17,'2031-03-03T09:00:00.000Z','generated nurse','signed in','with a password',NULL,'testclient');
INSERT INTO "catengine_audit" VALUES(18,'2031-03-03T09:00:00.000Z','generated nurse','viewed','the worklist',NULL,'testclient');
INSERT INTO "catengine_audit" VALUES(19,'2031-03-03T09:00:00.000Z','generated nurse','set up','a second factor, and signed in',NULL,'testclient');
INSERT INTO "catengine_audit" VALUES(20,'2031-03-03T09:00:00.000Z','generated nurse','viewed','the worklist',NULL,'testclient');
CREATE TABLE catengine_deliveries (
	alert TEXT NOT NULL, 
	address TEXT NOT NULL, 
	channel TEXT NOT NULL, 
	type TEXT NOT NULL, 
	created TEXT NOT NULL, 
	due TEXT NOT NULL, 
	error TEXT, 
	reminder INTEGER NOT NULL, 
	attempts INTEGER DEFAULT '0' NOT NULL, 
	PRIMARY KEY (alert, reminder, address), 
	FOREIGN KEY(alert) REFERENCES catengine_alerts (id) ON DELETE CASCADE
);
CREATE TABLE catengine_instruments (
	digest TEXT NOT NULL, 
	created TEXT NOT NULL, 
	content TEXT NOT NULL, 
	PRIMARY KEY (digest)
);
INSERT INTO "catengine_instruments" VALUES('d1beeb820ad64fbe','2031-03-03T09:00:00.000Z','{"format":1,"name":"mood","bank":{"items":[{"id":"phq1","first_code":0,"reverse":false,"critical":null,"label":"interest","content":"","domain":"","options":["Not at all","Several days","More than half the days","Nearly every day"],"recorded_as":[],"attributes":[],"a":2.31324,"b":[0.819695,1.706475,2.227135],"model":"grm","merged":[],"se":[0.027998,0.008847,0.014246,0.019508],"lower":0.0,"upper":1.0},{"id":"phq2","first_code":0,"reverse":false,"critical":null,"label":"mood","content":"","domain":"","options":["Not at all","Several days","More than half the days","Nearly every day"],"recorded_as":[],"attributes":[],"a":3.126876,"b":[0.7618,1.635389,2.09112],"model":"grm","merged":[],"se":[0.041076,0.007836,0.01238,0.016542],"lower":0.0,"upper":1.0},{"id":"phq3","first_code":0,"reverse":false,"critical":null,"label":"sleep","content":"","domain":"","options":["Not at all","Several days","More than half the days","Nearly every day"],"recorded_as":[],"attributes":[],"a":1.652006,"b":[0.382486,1.431168,1.969599],"model":"grm","merged":[],"se":[0.019269,0.008967,0.014354,0.019114],"lower":0.0,"upper":1.0},{"id":"phq4","first_code":0,"reverse":false,"critical":null,"label":"energy","content":"","domain":"","options":["Not at all","Several days","More than half the days","Nearly every day"],"recorded_as":[],"attributes":[],"a":1.991812,"b":[-0.016109,1.272745,1.828387],"model":"grm","merged":[],"se":[0.02189,0.008046,0.011811,0.016051],"lower":0.0,"upper":1.0},{"id":"phq5","first_code":0,"reverse":false,"critical":null,"label":"appetite","content":"","domain":"","options":["Not at all","Several days","More than half the days","Nearly every day"],"recorded_as":[],"attributes":[],"a":1.799504,"b":[0.900267,1.816645,2.373827],"model":"grm","merged":[],"se":[0.022459,0.010408,0.017345,0.023456],"lower":0.0,"upper":1.0},{"id":"phq6","first_code":0,"reverse":false,"critical":null,"label":"self-worth","content":"","domain":"","options":["Not at all","Several days","More than half the days","Nearly every day"],"recorded_as":[],"attributes":[],"a":2.713413,"b":[1.059875,1.839339,2.275901],"model":"grm","merged":[],"se":[0.036694,0.009412,0.015058,0.01972],"lower":0.0,"upper":1.0},{"id":"phq7","first_code":0,"reverse":false,"critical":null,"label":"concentration","content":"","domain":"","options":["Not at all","Several days","More than half the days","Nearly every day"],"recorded_as":[],"attributes":[],"a":2.134774,"b":[1.158935,1.96471,2.430129],"model":"grm","merged":[],"se":[0.028376,0.011029,0.017832,0.023298],"lower":0.0,"upper":1.0},{"id":"phq8","first_code":0,"reverse":false,"critical":null,"label":"movement","content":"","domain":"","options":["Not at all","Several days","More than half the days","Nearly every day"],"recorded_as":[],"attributes":[],"a":2.054017,"b":[1.581025,2.314976,2.792565],"model":"grm","merged":[],"se":[0.031083,0.014906,0.023369,0.030861],"lower":0.0,"upper":1.0},{"id":"phq9","first_code":0,"reverse":false,"critical":1,"label":"thoughts of death or self-harm","content":"","domain":"","options":["Not at all","Several days","More than half the days","Nearly every day"],"recorded_as":[],"attributes":[],"a":2.386739,"b":[2.179127,2.820238,3.21796],"model":"grm","merged":[],"se":[0.049735,0.022739,0.034661,0.044813],"lower":0.0,"upper":1.0}],"pretest":[],"group_by":"","groups":{},"about":{"title":"Patient Health Questionnaire, depression module (PHQ-9)","reference":"","metric":"","scale":null,"bands":[{"name":"minimal","from_sum":0,"from_theta":null},{"name":"mild","from_sum":5,"from_theta":null},{"name":"moderate","from_sum":10,"from_theta":null},{"name":"moderately severe","from_sum":15,"from_theta":null},{"name":"severe","from_sum":20,"from_theta":null}],"reliable_change":6.0,"format":1,"source":"Graded response parameters fitted by catengine to the public-use files of NHANES 2005–2023 (US NCHS).","population":"41,978 US adults in a household survey. The fit is unweighted, and takes θ as normal.","terms":"The item labels are catengine''s own short topics, not the questionnaire''s questions.","notes":["Item 9 is critical: it is asked under every protocol, and any answer above 0 raises a flag.","The bands are those of Kroenke, Spitzer and Williams (2001), and the reliable change that of England''s NHS.","θ = 0 is the mean of this general-population sample. Patients score higher.","About a third of the sample answers 0 throughout, so the bank says little about θ below 0."],"anchors":[],"added":[],"gate":null,"latent":null,"correlations":[],"domains":[]},"name":"phq9","read_as":"GRM, logistic metric (D = 1), from thresholds","failure":""},"protocol":{"format":1,"title":"Every item, in the bank''s order","notes":["Critical items are asked in their place, and raise their flags."],"estimator":"eap","min_items":1,"max_items":null,"cut":null,"cut_sum":null,"open_sum_cut":null,"first_code":null,"always":[],"ask_critical":false,"follow_gate":false,"scale":null,"select":{"start_theta":null,"start":"theta","first":[],"randomesque":1,"content":{},"never_together":[],"max_exposure":1.0,"avoid_repeats":0,"kind":"fixed","items":[]},"stop":[],"blueprint":[],"exposure_population":null,"together":false,"domains":{},"pretest_items":0,"full_form_share":0.0,"tree":null,"card":null,"failure":""},"wording":{"format":1,"language":"en","direction":"ltr","title":"Patient Health Questionnaire, depression module (PHQ-9)","instructions":"","options":[],"help":{"text":"If you are in danger or thinking of harming yourself, call your local emergency number or crisis line now.","links":[]},"interface":{"question":"Question {n}","next":"Next","back":"Back","skip":"Skip this question","choose":"Choose an answer, or skip this question.","erase":"Skipping this question removes your answer.","keep":"Keep my answer","remove":"Remove my answer","review":"Check your answers","skipped":"Skipped","change":"Change","too_many_skips":"Too many questions were skipped to give a result. Answer a skipped question if you can.","finish":"Finish","late":"This questionnaire was already finished, so your last change was not counted.","changed":"Your answers were changed on another page or device.","help":"Need help now?","close":"Close","done":"Thank you. You have finished.","again":"Start again for another person","idle":"Are you still there? Tap the page or press a key, or it will close in a minute.","closed":"This page was closed to keep the answers private. To go on, open your own link again.","same_person":"This is my own link: go on","offline":"The connection was lost. Keep this page open. Trying again…","failed":"This questionnaire cannot continue. Please tell the person who invited you.","above":"Your answers are above this questionnaire''s cut-off.","below":"Your answers are below this questionnaire''s cut-off.","score":"Your score: {score}"},"visits":{"not_due":"There is no questionnaire for you at the moment.","next":"Your next questionnaire opens: {time}. Use the same link then.","none_planned":"No further questionnaire is planned. If you expected one, please ask the clinic."},"reminders":{"subject":"Your questionnaire is ready","open":"A questionnaire is ready for you. This link is for you alone:","closing_subject":"Your questionnaire closes soon","closing":"Your questionnaire is still open, and closes soon. This link is for you alone:","unread":"Do not reply to this message. If you need help now, call the clinic or your emergency number.","stop_link":"To stop these messages:","stop_question":"Do you want no more reminders by email?","stop":"Stop the reminders","unknown":"This link is not known. If you still get reminders, ask the clinic to stop them.","stopped":"You will get no more reminders by email. Your own link to the questionnaires still works."},"paper":{"patient":"Patient","date":"Date","interviewer":"Interviewer","card":"For the interviewer. Ask in order, tick the answer and add its points to the total. Stop as soon as the total is in a stop column of that row.","fixed":"For the interviewer. Ask every question, tick the answer and add its points to the total.","gate":"If rows {rows} all give 0 points, do not ask the rows marked ◆: count each as 0.","blank":"A blank is not 0. After a blank, ignore the stop columns and ask on. A total of {total} or more is above. It is below only if it would stay under {total} with the most points for every blank. Otherwise there is no result.","blank_fixed":"A blank is not 0. With one, there is no total.","own_total":"Points count from 0. If every row is answered, add {n} to get the total of these rows in the questionnaire''s own scoring.","not_before":"Never stop before row {n}.","least":"A result needs at least {n} answers.","total":"Total so far","stop_below":"Stop: below","stop_above":"Stop: above","tree":"For the interviewer. Start at 1, tick the answer, and go where it says. At a stop, fill in the box below. If a question is skipped, do not count it as the lowest answer: give the full form instead.","go_to":"go to {n}","end":"stop","end_below":"stop: below the cut-off","end_above":"stop: above the cut-off","undecided":"undecided","undecided_means":"“Undecided” means that this side is only the likelier one, so assess the patient further.","check_flag":"then act on any ⚑","action":"If an answer marked ⚑ is ticked, tick “Raised” and tell a clinician before the patient leaves. Say:","result":"Result:","below":"Below the cut-off","above":"Above the cut-off","no_result":"No result: blanks leave it open","flag":"Flag:","flag_none":"None","flag_raised":"Raised","flag_unknown":"A question with ⚑ was asked but not answered","action_at_result":"Unless the flag is “None”, tell a clinician before the patient leaves, even if the result is below. Say:","concern":"My own concern","no_flags":"This test has no critical question, so it does not screen for risk of harm."},"domains":{},"items":{"phq1":{"text":"Interest","options":["Not at all","Several days","More than half the days","Nearly every day"]},"phq2":{"text":"Mood","options":["Not at all","Several days","More than half the days","Nearly every day"]},"phq3":{"text":"Sleep","options":["Not at all","Several days","More than half the days","Nearly every day"]},"phq4":{"text":"Energy","options":["Not at all","Several days","More than half the days","Nearly every day"]},"phq5":{"text":"Appetite","options":["Not at all","Several days","More than half the days","Nearly every day"]},"phq6":{"text":"Self-worth","options":["Not at all","Several days","More than half the days","Nearly every day"]},"phq7":{"text":"Concentration","options":["Not at all","Several days","More than half the days","Nearly every day"]},"phq8":{"text":"Movement","options":["Not at all","Several days","More than half the days","Nearly every day"]},"phq9":{"text":"Thoughts of death or self-harm","options":["Not at all","Several days","More than half the days","Nearly every day"]}},"preview":true}}');
CREATE TABLE catengine_invitations (
	number INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	code TEXT NOT NULL, 
	batch TEXT NOT NULL, 
	test TEXT NOT NULL, 
	participant TEXT NOT NULL, 
	visit TEXT NOT NULL, 
	created TEXT NOT NULL, 
	expires TEXT NOT NULL, 
	"group" TEXT, 
	revoked TEXT, 
	session TEXT, enrolment TEXT, turn INTEGER, team TEXT, 
	PRIMARY KEY (number), 
	UNIQUE (id), 
	UNIQUE (session), 
	FOREIGN KEY(session) REFERENCES catengine_sessions (id) ON DELETE CASCADE
);
INSERT INTO "catengine_invitations" VALUES(1,'47be3ece03b33bd1565aa523e3b5cfc8','NGYRU79S','758038dbdea9fd8b','mood','generated-north','2031-03-03','2031-03-03T09:00:00.000Z','2031-03-17T09:00:00.000Z',NULL,NULL,'47be3ece03b33bd1565aa523e3b5cfc8',NULL,NULL,'north');
INSERT INTO "catengine_invitations" VALUES(2,'2106fd94a41db508eaee5233fa494061','JN4DGMU3','b0980218508ec3da','mood','generated-south','2031-03-03','2031-03-03T09:00:00.000Z','2031-03-17T09:00:00.000Z',NULL,NULL,'2106fd94a41db508eaee5233fa494061',NULL,NULL,'south');
CREATE TABLE catengine_members (
	participant TEXT NOT NULL, 
	team TEXT NOT NULL, 
	since TEXT NOT NULL, 
	PRIMARY KEY (participant)
);
INSERT INTO "catengine_members" VALUES('generated-north','north','2031-03-03T09:00:00.000Z');
INSERT INTO "catengine_members" VALUES('generated-south','south','2031-03-03T09:00:00.000Z');
CREATE TABLE catengine_notes (
	number INTEGER NOT NULL, 
	alert TEXT NOT NULL, 
	time TEXT NOT NULL, 
	who TEXT NOT NULL, 
	text TEXT NOT NULL, 
	PRIMARY KEY (number), 
	FOREIGN KEY(alert) REFERENCES catengine_alerts (id) ON DELETE CASCADE
);
CREATE TABLE catengine_relisted (
	batch TEXT NOT NULL, 
	invitation TEXT NOT NULL, 
	PRIMARY KEY (batch, invitation), 
	FOREIGN KEY(invitation) REFERENCES catengine_invitations (id) ON DELETE CASCADE
);
CREATE TABLE catengine_schedules (
	enrolment TEXT NOT NULL, 
	repeat JSON NOT NULL, 
	zone TEXT NOT NULL, 
	site TEXT NOT NULL, 
	start TEXT NOT NULL, 
	state TEXT NOT NULL, 
	first_round INTEGER DEFAULT '0' NOT NULL, 
	next_turn INTEGER DEFAULT '0' NOT NULL, 
	concern INTEGER DEFAULT '0' NOT NULL, 
	excused TEXT, 
	overdue_from TEXT, 
	email TEXT, 
	stopped TEXT, 
	remind_at TEXT, 
	follow_ups JSON NOT NULL, 
	stop_token TEXT NOT NULL, 
	PRIMARY KEY (enrolment), 
	FOREIGN KEY(enrolment) REFERENCES catengine_invitations (id) ON DELETE CASCADE, 
	UNIQUE (stop_token)
);
CREATE TABLE catengine_service (
	identity TEXT NOT NULL, 
	receivers TEXT NOT NULL, 
	tests TEXT NOT NULL, 
	asked TEXT NOT NULL, 
	answered TEXT NOT NULL, 
	latest TEXT NOT NULL, 
	writes BIGINT NOT NULL, 
	file_writes BIGINT NOT NULL, 
	file_schema BIGINT NOT NULL, 
	PRIMARY KEY (identity)
);
INSERT INTO "catengine_service" VALUES('7688ec064ea35e22','nobody','["mood"]','','','',61,0,85);
CREATE TABLE catengine_sessions (
	number INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	test TEXT NOT NULL, 
	instrument TEXT NOT NULL, 
	participant TEXT, 
	"group" TEXT, 
	seed BIGINT NOT NULL, 
	started TEXT NOT NULL, 
	updated TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	pending TEXT, 
	flagged BOOLEAN NOT NULL, 
	log JSON NOT NULL, 
	result JSON NOT NULL, review_until TEXT, late JSON DEFAULT '[]' NOT NULL, receipts JSON DEFAULT '[]' NOT NULL, ended TEXT, expires TEXT, classification TEXT, band TEXT, vouched BOOLEAN DEFAULT 0 NOT NULL, earlier JSON, worsened JSON DEFAULT '[]' NOT NULL, battery TEXT, sitting TEXT, lineup TEXT, dropped BOOLEAN DEFAULT 0 NOT NULL, team TEXT, 
	PRIMARY KEY (number), 
	UNIQUE (id), 
	FOREIGN KEY(instrument) REFERENCES catengine_instruments (digest)
);
INSERT INTO "catengine_sessions" VALUES(1,'47be3ece03b33bd1565aa523e3b5cfc8','mood','d1beeb820ad64fbe','generated-north',NULL,0,'2031-03-03T09:00:00.000Z','2027-01-04T04:16:55.694Z',9,NULL,1,'[["phq1", 1, "2031-03-03T09:00:00.000Z"], ["phq2", 1, "2031-03-03T09:00:00.000Z"], ["phq3", 1, "2031-03-03T09:00:00.000Z"], ["phq4", 1, "2031-03-03T09:00:00.000Z"], ["phq5", 1, "2031-03-03T09:00:00.000Z"], ["phq6", 1, "2031-03-03T09:00:00.000Z"], ["phq7", 1, "2031-03-03T09:00:00.000Z"], ["phq8", 1, "2031-03-03T09:00:00.000Z"], ["phq9", 1, "2031-03-03T09:00:00.000Z"]]','{"theta": 1.3634311583212833, "se": 0.24697603376910324, "unbounded": null, "score": null, "score_se": null, "n_items": 9, "stopped_by": "max_items", "classification": null, "decided": null, "skipped": [], "flags": ["phq9"], "unanswered_critical": [], "sum": 9, "expected_sum": 9.0, "sum_low": 9, "sum_high": 9, "band": "mild", "band_probability": 1.0, "floor_probability": null, "full_form": true, "preview": true, "version": "0.3.0"}',NULL,'[]','[]','2031-03-03T09:00:00.000Z','2031-03-17T09:00:00.000Z',NULL,'mild',1,NULL,'[]',NULL,NULL,NULL,0,'north');
INSERT INTO "catengine_sessions" VALUES(2,'2106fd94a41db508eaee5233fa494061','mood','d1beeb820ad64fbe','generated-south',NULL,0,'2031-03-03T09:00:00.000Z','2027-01-04T04:16:55.762Z',9,NULL,1,'[["phq1", 1, "2031-03-03T09:00:00.000Z"], ["phq2", 1, "2031-03-03T09:00:00.000Z"], ["phq3", 1, "2031-03-03T09:00:00.000Z"], ["phq4", 1, "2031-03-03T09:00:00.000Z"], ["phq5", 1, "2031-03-03T09:00:00.000Z"], ["phq6", 1, "2031-03-03T09:00:00.000Z"], ["phq7", 1, "2031-03-03T09:00:00.000Z"], ["phq8", 1, "2031-03-03T09:00:00.000Z"], ["phq9", 1, "2031-03-03T09:00:00.000Z"]]','{"theta": 1.3634311583212833, "se": 0.24697603376910324, "unbounded": null, "score": null, "score_se": null, "n_items": 9, "stopped_by": "max_items", "classification": null, "decided": null, "skipped": [], "flags": ["phq9"], "unanswered_critical": [], "sum": 9, "expected_sum": 9.0, "sum_low": 9, "sum_high": 9, "band": "mild", "band_probability": 1.0, "floor_probability": null, "full_form": true, "preview": true, "version": "0.3.0"}',NULL,'[]','[]','2031-03-03T09:00:00.000Z','2031-03-17T09:00:00.000Z',NULL,'mild',1,NULL,'[]',NULL,NULL,NULL,0,'south');
CREATE TABLE catengine_sign_ins (
	token TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	active TEXT NOT NULL, 
	expires TEXT NOT NULL, 
	account TEXT, 
	next_code TEXT, proved BOOLEAN DEFAULT 0 NOT NULL, 
	PRIMARY KEY (token), 
	FOREIGN KEY(account) REFERENCES catengine_accounts ("key") ON DELETE CASCADE
);
INSERT INTO "catengine_sign_ins" VALUES('94d7be19e8a70b3ef1654b92a6c5d22ac8dc2f118fa9c8ec1db2ef06c3b25b3d','staff','2031-03-03T09:00:00.000Z','2031-03-03T21:00:00.000Z','generated_administrator',NULL,0);
INSERT INTO "catengine_sign_ins" VALUES('ab9c75976a34ed03679992c49bffb7521a31ad02021a7b10074758f92c47be57','staff','2031-03-03T09:00:00.000Z','2031-03-03T21:00:00.000Z','generated_nurse',NULL,1);
CREATE TABLE catengine_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT catengine_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "catengine_version" VALUES('6');
CREATE INDEX catengine_sessions_flagged ON catengine_sessions (flagged, number);
CREATE INDEX catengine_sessions_participant ON catengine_sessions (participant, number);
CREATE INDEX catengine_sessions_patient ON catengine_sessions (lower(participant)) WHERE participant IS NOT NULL;
CREATE INDEX catengine_sessions_ended ON catengine_sessions (ended, number);
CREATE INDEX catengine_sessions_test ON catengine_sessions (test, ended, number) WHERE ended IS NOT NULL;
CREATE INDEX catengine_sessions_classification ON catengine_sessions (classification, ended, number) WHERE ended IS NOT NULL;
CREATE INDEX catengine_sessions_band ON catengine_sessions (band, ended, number) WHERE ended IS NOT NULL;
CREATE INDEX catengine_alerts_state ON catengine_alerts (state, number);
CREATE INDEX catengine_alerts_session ON catengine_alerts (session);
CREATE UNIQUE INDEX catengine_alerts_open ON catengine_alerts (session, type, item) WHERE state = 'open';
CREATE INDEX catengine_alerts_due ON catengine_alerts (send_at) WHERE send_at IS NOT NULL;
CREATE INDEX catengine_invitations_code ON catengine_invitations (code);
CREATE INDEX catengine_invitations_batch ON catengine_invitations (batch);
CREATE INDEX catengine_invitations_patient ON catengine_invitations (lower(participant));
CREATE INDEX catengine_attempts_key ON catengine_attempts ("key");
CREATE INDEX catengine_sessions_updated ON catengine_sessions (updated);
CREATE INDEX catengine_alerts_scheduled ON catengine_alerts (scheduled) WHERE send_at IS NOT NULL;
CREATE INDEX catengine_deliveries_due ON catengine_deliveries (address, due);
CREATE INDEX catengine_deliveries_failing ON catengine_deliveries (address) WHERE error IS NOT NULL;
CREATE INDEX catengine_notes_alert ON catengine_notes (alert);
CREATE INDEX catengine_sessions_sitting ON catengine_sessions (sitting) WHERE sitting IS NOT NULL;
CREATE INDEX catengine_alerts_enrolment ON catengine_alerts (enrolment) WHERE enrolment IS NOT NULL;
CREATE INDEX catengine_invitations_visits ON catengine_invitations (enrolment, turn) WHERE enrolment IS NOT NULL;
CREATE INDEX catengine_schedules_overdue ON catengine_schedules (concern, overdue_from) WHERE overdue_from IS NOT NULL;
CREATE INDEX catengine_schedules_remind ON catengine_schedules (remind_at) WHERE remind_at IS NOT NULL;
CREATE INDEX catengine_sessions_team ON catengine_sessions (team, ended, number) WHERE team IS NOT NULL;
CREATE INDEX catengine_alerts_team ON catengine_alerts (team, state, number) WHERE team IS NOT NULL;
CREATE INDEX catengine_invitations_team ON catengine_invitations (team, number) WHERE team IS NOT NULL;
CREATE INDEX catengine_sessions_team_test ON catengine_sessions (team, test, ended, number) WHERE team IS NOT NULL;
CREATE INDEX catengine_sessions_team_classification ON catengine_sessions (team, classification, ended, number) WHERE team IS NOT NULL;
CREATE INDEX catengine_sessions_team_band ON catengine_sessions (team, band, ended, number) WHERE team IS NOT NULL;
CREATE UNIQUE INDEX catengine_accounts_subject ON catengine_accounts (subject);
CREATE INDEX catengine_audit_patient ON catengine_audit (lower(participant), number) WHERE participant IS NOT NULL;
CREATE INDEX catengine_audit_who ON catengine_audit (lower(who), number);
COMMIT;
